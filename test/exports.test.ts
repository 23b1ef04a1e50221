import { readFileSync } from "node:fs";
import { expect, it } from "vitest";

/** Each of these is kept for good: add to the lists with care, and never take from them. */
const ENTRY_POINTS = [
  {
    file: "index.ts",
    values: `AgentFlow agentTool BelayError callModel Command configuredServers createBelay createTools defineCommand defineModel
      defineTool detectPromptInjection END exitLoopTool expertNode functionTool getModel handoffTool hooks
      list LongInteger LoopExpert makeReasonerNode makeResilientToolsNode MCPRuntime McpToolkit
      openStore PlanActReflectExpert
      RagExpert ReactExpert redact reducer Send START StateGraph StructuredOutputExpert SupervisorExpert
      SwarmExpert toolResult toolsCondition transferTool validateMessages validator value`,
    types: `Attachment Belay BelayOptions CallerContext Channel ChatOptions CompiledGraph ErrorCode ExpertClass Gap GapKind Hooks
      Identity Interrupt InvokeOptions Logger Message Middleware Model ModelCall ModelEvent ModelRequest
      ModelResponse ModelSettings Node Outcome Passage Reply Retriever RunContext RunEvent ServerEntry Settings
      StateOf Store Tool ToolCall ToolContext ToolFactory ToolResult ToolSource UpdateOf Usage`,
  },
  {
    file: "client.ts",
    values: `ApiError attachmentOf createClient decodeJson encodeJson LongInteger`,
    types: `Client ClientOptions ErrorCode Fetch Interrupt Paged Replies Reply RequestOptions Requests RunEvent RunStream
      StreamEvent`,
  },
  {
    file: "tools.ts",
    values: `calculatorTool fetchUrlTool fileTools folderRetriever memoryTool retrieverTool shellTools skillsTool
      vertexAiSearchTool webSearchTool`,
    types: ``,
  },
  {
    file: "testing.ts",
    values: `assertCases evaluate replay scriptedModel testMcpServer`,
    types: `Divergence EvalCase EvalOptions EvalReport ReplayOptions ReplayResult ScriptedModel TestMcpServer`,
  },
];

const words = (text: string) => (text.match(/\w+/g) ?? []).sort();

/** A file's text, with each `export *` replaced by the file that it names. */
const sourceOf = (path: URL): string =>
  readFileSync(path, "utf8").replace(/export \* from "(.*)";/g, (_, name) => sourceOf(new URL(name, path)));

it.each(ENTRY_POINTS)("$file exports what it has promised, and nothing else", async ({ file, values, types }) => {
  const path = new URL(`../src/${file}`, import.meta.url);
  expect(Object.keys(await import(path.pathname)).sort()).toEqual(words(values));
  const named = sourceOf(path).replace(/\/\/.*|from ".*"|\w+ as |\b(export|type)\b/g, "");
  expect(words(named)).toEqual(words(`${values} ${types}`));
});
