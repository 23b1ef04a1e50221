import type { Model } from "../core/model.ts";
import type { McpSettings } from "../mcp/runtime.ts";
import type { ModelSettings } from "../models/settings.ts";

/** What an expert is built with. `getModel` and `MCPRuntime` each take it as it is. */
export interface Settings extends ModelSettings, McpSettings {
  /** Gives the model that an expert names, or the default one. Without it, a name is a model id on this endpoint. */
  models?(name?: string): Model;
  /** The embedding model, if one is configured. */
  embedding?: ModelSettings;
  /** The project folder. */
  dir?: string;
  /** The environment, with `.env` under it. */
  env?: Readonly<Record<string, string | undefined>>;
}

/** The keys that are not a model's. */
export const OTHER_SETTINGS: readonly (keyof Settings)[] = [
  "models",
  "embedding",
  "dir",
  "env",
  "pool",
  "mcpServers",
  "logger",
];
