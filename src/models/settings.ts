import { z } from "zod";

const count = z.number().int().positive();

const endpoint = z.strictObject({
  model: z.string().min(1).optional().describe("The model's id; on Azure, the deployment's name."),
  provider: z.enum(["openai", "azure", "offline"]).optional(),
  api: z.enum(["chat", "responses"]).optional().describe("Default: responses for OpenAI itself, chat elsewhere."),
  baseUrl: z.url({ protocol: /^https?$/ }).optional(),
  apiKey: z.string().optional(),
  apiVersion: z.string().optional().describe("Azure's api-version."),
  headers: z.record(z.string(), z.string()).optional(),
  temperature: z.number().min(0).optional(),
  maxOutputTokens: count.optional(),
  extraBody: z.record(z.string(), z.unknown()).optional().describe("Further fields for each request, sent as given."),
  contextTokens: count.optional().describe("The context window. Learned from the provider's refusals if not given."),
  maxTools: count.optional(),
  vision: z.boolean().optional().describe("Whether images from tools are shown to the model."),
  idleTimeoutMs: count.optional(),
  retries: z.number().int().min(0).optional(),
});

export const modelSettingsSchema = endpoint.extend({
  fallback: endpoint.optional().describe("Asked when this model stays unavailable."),
});

/** Which model to ask, and how. With no `model`, `baseUrl` or `apiKey`, Belay is in offline mode. */
export type ModelSettings = z.infer<typeof modelSettingsSchema>;
