import type { Message } from "../core/message.ts";
import type { Model } from "../core/model.ts";
import type { ToolSpec } from "../core/tool.ts";

/** Translates one model API, and does nothing else. The files in `wrappers/` add the rest. */
export interface Provider<Quirk extends string> {
  /** The things that a server of this API may turn out to refuse, each with the words that identify the refusal. */
  quirks: ReadonlyMap<Quirk, RegExp>;
  sizes: Sizes;
  /** Returns a model that avoids these quirks, and makes one attempt at each request. */
  model(quirks: ReadonlySet<Quirk>): Model;
}

/** How many bytes each part of a request takes up in the context window. */
export interface Sizes {
  ofMessage(message: Message): number;
  ofTool(tool: ToolSpec): number;
}
