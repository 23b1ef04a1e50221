import { z } from "zod";
import { BelayError } from "../core/errors.ts";
import { networkKeys } from "../net/settings.ts";
import { describeIssues } from "../util/schema.ts";

const count = z.number().int().positive();
const dollars = z.number().min(0);

const oneModel = z.strictObject({
  model: z.string().min(1).optional().describe("The model's id; on Azure, the deployment's name."),
  provider: z.enum(["openai", "azure", "anthropic", "offline"]).optional(),
  api: z.enum(["chat", "responses"]).optional().describe("Default: responses for OpenAI itself, chat elsewhere."),
  baseUrl: z.url({ protocol: /^https?$/ }).optional(),
  apiKey: z.string().optional(),
  apiVersion: z.string().optional().describe("Azure's api-version."),
  headers: z.record(z.string(), z.string()).optional(),
  ...networkKeys,
  temperature: z.number().min(0).optional(),
  maxOutputTokens: count.optional(),
  extraBody: z.record(z.string(), z.unknown()).optional().describe("Further fields for each request, sent as given."),
  contextTokens: count.optional().describe("The context window. Learned from the provider's refusals if not given."),
  compaction: z.boolean().optional().describe("Whether old steps are summarised, and not just dropped. Default: true."),
  price: z
    .strictObject({ input: dollars, output: dollars, cachedInput: dollars.optional(), cacheWrite: dollars.optional() })
    .optional()
    .describe("US dollars for a million tokens."),
  maxTools: count.optional(),
  vision: z.boolean().optional().describe("Whether attached images, and those from tools, are shown to the model."),
  idleTimeoutMs: count.optional(),
  retries: z.number().int().min(0).optional(),
});

export const modelSettingsSchema = oneModel.extend({
  fallback: oneModel.optional().describe("Asked when this model stays unavailable."),
});

/** Which model to ask, and how. With no `model`, `baseUrl` or `apiKey`, Belay is in offline mode. */
export type ModelSettings = z.infer<typeof modelSettingsSchema>;

/** Picks the model's settings out of a wider object, and drops those that are not set. Errors begin with `source`. */
export function readModelSettings(settings: object, source: string): ModelSettings {
  const own = Object.entries(settings).filter(
    ([key, value]) => Object.hasOwn(modelSettingsSchema.shape, key) && value !== undefined && value !== "",
  );
  const result = modelSettingsSchema.safeParse(Object.fromEntries(own));
  if (!result.success) throw new BelayError("invalid_config", `${source}: ${describeIssues(result.error.issues)}`);
  return result.data;
}

/**
 * Reads the settings from the environment, and adds no defaults. `BELAY_MODEL=offline` comes first, then
 * `OPENAI_BASE_URL`, `AZURE_OPENAI_ENDPOINT`, `OPENAI_API_KEY` and `ANTHROPIC_API_KEY`. Each address is used only with its own key.
 */
export function modelSettingsFromEnv(env: Readonly<Record<string, string | undefined>>): ModelSettings {
  const first = (...names: string[]): string | undefined => names.map((name) => env[name]?.trim()).find(Boolean);
  if (first("BELAY_MODEL") === "offline") return { provider: "offline" };
  if (first("ANTHROPIC_API_KEY") && !first("OPENAI_BASE_URL", "AZURE_OPENAI_ENDPOINT", "OPENAI_API_KEY")) {
    return anthropicSettingsFromEnv(env);
  }
  if (first("OPENAI_BASE_URL") || !first("AZURE_OPENAI_ENDPOINT")) {
    const settings = {
      model: first("BELAY_MODEL"),
      baseUrl: first("OPENAI_BASE_URL"),
      apiKey: first("OPENAI_API_KEY"),
    };
    return readModelSettings(settings, "OPENAI_BASE_URL should look like http://localhost:11434/v1");
  }
  const settings = {
    provider: "azure",
    model: first("BELAY_MODEL", "AZURE_OPENAI_DEPLOYMENT", "AZURE_OPENAI_DEPLOYMENT_NAME"),
    baseUrl: first("AZURE_OPENAI_ENDPOINT"),
    apiKey: first("AZURE_OPENAI_API_KEY"),
    apiVersion: first("AZURE_OPENAI_API_VERSION", "OPENAI_API_VERSION"),
  };
  return readModelSettings(settings, "AZURE_OPENAI_ENDPOINT should look like https://NAME.openai.azure.com");
}

/** Reads Anthropic's variables, whichever others are set. */
export function anthropicSettingsFromEnv(env: Readonly<Record<string, string | undefined>>): ModelSettings {
  const settings = {
    provider: "anthropic",
    model: env.BELAY_MODEL?.trim(),
    baseUrl: env.ANTHROPIC_BASE_URL?.trim(),
    apiKey: env.ANTHROPIC_API_KEY?.trim(),
  };
  return readModelSettings(settings, "ANTHROPIC_BASE_URL should look like https://api.anthropic.com");
}

/** Whether these settings name no model to ask. */
export function isOffline({ provider, model, baseUrl, apiKey }: ModelSettings): boolean {
  return provider ? provider === "offline" : !(model || baseUrl || apiKey);
}
