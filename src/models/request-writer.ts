import type { Message } from "../core/message.ts";
import type { ModelRequest } from "../core/model.ts";
import type { ToolSpec } from "../core/tool.ts";
import type { Quirk, Quirks } from "./differences.ts";
import { toJson } from "./fields.ts";
import { legalName } from "./protocol.ts";
import { repairSchema } from "./repair-schema.ts";
import { enclose, encodeItems, type Target, ThreadEncoder } from "./thread-encoder.ts";

/** The quirks that change how a message is encoded. */
const OF_MESSAGES: Quirk[] = [
  "alternatingRoles",
  "needsReasoningField",
  "noReasoningFields",
  "needsCallSignature",
  "noNullContent",
  "reusesCallIds",
];

/** Writes the requests for one model in one API. It encodes each tool once, however often it is sent. */
export class RequestWriter {
  readonly #tools = new WeakMap<ToolSpec, string>();
  /** The encoder for the quirks of the latest request. They change only while one is being learned. */
  #thread: { key: string; encoder: ThreadEncoder };

  constructor(readonly target: Target) {
    this.#thread = { key: "", encoder: new ThreadEncoder(target, new Map()) };
  }

  sizeOfMessage(message: Message): number {
    return this.#thread.encoder.sizeOf(message);
  }

  sizeOfTool(tool: ToolSpec): number {
    return Buffer.byteLength(this.#tool(tool));
  }

  /** Gives the body in pieces, so that a long thread is not copied for each request. */
  write(request: ModelRequest, quirks: Quirks): Uint8Array[] {
    const { protocol, modelId, settings } = this.target;
    const { system, tools = [], toolChoice, responseSchema: schema } = request;
    const usable = {
      ...request,
      toolChoice: tools.length > 0 ? toolChoice : undefined,
      // The field takes only a plain object's schema. Where it is left out, the prompt still asks for the schema.
      responseSchema: schema?.properties ? repairSchema(schema) : undefined,
    };
    const fields = toJson({ model: modelId, ...protocol.fields(usable, settings, quirks), stream: true }).slice(1, -1);
    const offered = tools.length > 0 ? `,"tools":[${tools.map((tool) => this.#tool(tool)).join(",")}]` : "";
    const opening =
      system && protocol.hasSystemItem ? [encodeItems([protocol.prompt({ role: "system", content: system })])] : [];
    const thread = this.#encoderFor(quirks).encode(request.messages);
    return enclose(`{${fields}${offered},"${protocol.threadField}":[`, [...opening, thread]);
  }

  #encoderFor(quirks: Quirks): ThreadEncoder {
    const key = OF_MESSAGES.filter((quirk) => quirks.has(quirk)).join();
    if (key !== this.#thread.key) this.#thread = { key, encoder: new ThreadEncoder(this.target, quirks) };
    return this.#thread.encoder;
  }

  #tool(tool: ToolSpec): string {
    const { name, description, parameters } = tool;
    const json =
      this.#tools.get(tool) ??
      toJson(this.target.protocol.tool(legalName(name), description, repairSchema(parameters)));
    this.#tools.set(tool, json);
    return json;
  }
}
