export interface Usage {
  inputTokens: number;
  outputTokens: number;
}
