import type { Message } from "../../core/message.ts";
import type { ModelRequest } from "../../core/model.ts";
import type { ToolSpec } from "../../core/tool.ts";
import type { Address } from "../address.ts";
import { toJson } from "../fields.ts";
import { PrefixCache } from "../prefix-cache.ts";
import type { Sizes } from "../provider.ts";
import { repairSchema } from "../repair-schema.ts";
import type { ModelSettings } from "../settings.ts";
import type { Protocol, Quirk } from "./protocol.ts";

/** What an image is taken to cost, in bytes of text. Its own size says little about its tokens. */
const IMAGE_BYTES = 4000;
const VIEWABLE = /^image\/(png|jpeg|gif|webp)$/;
/** Goes between a result and a user's message, for servers that refuse the one straight after the other. */
const ACKNOWLEDGEMENT = encodeItems([{ role: "assistant", content: "I have the results." }]);

interface Target {
  protocol: Protocol;
  kind: Address["kind"];
  modelId: string;
  /** Identifies this model and its address. A message's `replay` data is sent only to where it came from. */
  origin: string;
  settings: ModelSettings;
}

interface EncodedMessage {
  items: Uint8Array;
  /** A result may hold only text, so its images are sent as these parts of a user message. */
  imageParts: Uint8Array | undefined;
  /** The size that the context window counts. */
  bytes: number;
}

/** Writes the requests for one model. It encodes each tool and logged message once, however often they are sent. */
export class RequestWriter implements Sizes {
  readonly #messages = new WeakMap<Message, EncodedMessage>();
  /** By whether the thread was written with the quirk `noUserAfterTool`. */
  readonly #threads = [new PrefixCache<Uint8Array>(), new PrefixCache<Uint8Array>()] as const;
  readonly #tools = new WeakMap<ToolSpec, string>();

  constructor(private readonly target: Target) {}

  ofMessage(message: Message): number {
    return this.#message(message).bytes;
  }

  ofTool(tool: ToolSpec): number {
    return Buffer.byteLength(this.#tool(tool));
  }

  /** Gives the body in pieces, so that a long thread is not copied for each request. */
  write(request: ModelRequest, quirks: ReadonlySet<Quirk>): Uint8Array[] {
    const fields = toJson(this.#fields(request, quirks)).slice(1, -1);
    const tools = request.tools?.map((tool) => this.#tool(tool)).join(",");
    const start = `{${fields}${tools ? `,"tools":[${tools}]` : ""},"${this.target.protocol.threadField}":[`;
    const acknowledges = quirks.has("noUserAfterTool");
    const thread = this.#threads[acknowledges ? 1 : 0].update(request.messages, (added, earlier) =>
      appended(earlier, this.#items(added, acknowledges)),
    );
    const system = request.system ? [encodeItems([{ role: "system", content: request.system }])] : [];
    return enclose(start, [...system, thread]);
  }

  #fields({ tools, toolChoice, responseSchema }: ModelRequest, quirks: ReadonlySet<Quirk>): object {
    const { protocol, kind, modelId, settings } = this.target;
    // Compatible servers cannot both enforce a schema and call tools, and the field takes only a plain object's schema.
    // Where the field is left out, the prompt still asks for the schema.
    const blocksTools = kind === "compatible" && Boolean(tools?.length) && toolChoice !== "none";
    const isEnforced = responseSchema?.properties && !quirks.has("noResponseFormat") && !blocksTools;
    const fields = protocol.fields({
      toolChoice: tools?.length ? toolChoice : undefined,
      responseSchema: isEnforced ? repairSchema(responseSchema) : undefined,
      maxOutputTokens: settings.maxOutputTokens,
      quirks: kind === "openai" ? new Set(quirks).add("noMaxTokens") : quirks,
    });
    return { model: modelId, temperature: settings.temperature, ...fields, ...settings.extraBody, stream: true };
  }

  #items(messages: readonly Message[], acknowledges: boolean): Uint8Array[] {
    const thread: Uint8Array[] = [];
    const images: Uint8Array[] = [];
    messages.forEach((message, at) => {
      const { items, imageParts } = this.#message(message);
      thread.push(items);
      if (message.role !== "tool") return;
      if (imageParts) images.push(imageParts);
      const nextRole = messages[at + 1]?.role;
      if (nextRole === "tool") return;
      if (acknowledges && (images.length > 0 || nextRole === "user")) thread.push(ACKNOWLEDGEMENT);
      if (images.length > 0) thread.push(...enclose(',{"role":"user","content":[', images.splice(0)));
    });
    return thread;
  }

  #message(message: Message): EncodedMessage {
    const cached = this.#messages.get(message);
    if (cached) return cached;
    const { protocol, origin, settings } = this.target;
    const replay = message.role === "assistant" && message.replay?.provider === origin ? message.replay.data : {};
    // Some providers refuse an empty message.
    const filled = message.content || message.role === "assistant" ? message : { ...message, content: "(empty)" };
    const items = encodeItems(protocol.items(filled, replay));
    const all = (settings.vision && message.role === "tool" && message.images) || [];
    const images = all.filter(({ mimeType }) => VIEWABLE.test(mimeType));
    const parts = images.flatMap(({ mimeType, base64 }) =>
      protocol.imageParts("An image from the tool results above:", `data:${mimeType};base64,${base64}`),
    );
    const imageParts = parts.length > 0 ? encodeItems(parts) : undefined;
    const encoded = { items, imageParts, bytes: items.length + images.length * IMAGE_BYTES };
    // Logged messages are frozen. Any other may be changed by its owner before the next request.
    if (Object.isFrozen(message)) this.#messages.set(message, encoded);
    return encoded;
  }

  #tool(tool: ToolSpec): string {
    const { name, description, parameters } = tool;
    const json =
      this.#tools.get(tool) ?? toJson(this.target.protocol.tool(name, description, repairSchema(parameters)));
    this.#tools.set(tool, json);
    return json;
  }
}

/**
 * Encodes items of a JSON array, each with a comma before it. It avoids `Buffer.from`, because a small buffer that is
 * cached would keep a whole slab of Node's shared pool alive.
 */
function encodeItems(items: object[]): Uint8Array {
  return new TextEncoder().encode(`,${toJson(items).slice(1, -1)}`);
}

/** Adds `items` after `earlier`: in the same memory if that has room, and otherwise in new memory with room to grow. */
function appended(earlier: Uint8Array = new Uint8Array(), items: Uint8Array[]): Uint8Array {
  const added = Buffer.concat(items);
  const size = earlier.length + added.length;
  const fits = size <= earlier.buffer.byteLength;
  const whole = new Uint8Array(fits ? earlier.buffer : new ArrayBuffer(2 * size), 0, size);
  if (!fits) whole.set(earlier);
  whole.set(added, earlier.length);
  return whole;
}

/** Completes a JSON object whose last field is an array. `start` ends with that array's opening bracket. */
function enclose(start: string, items: Uint8Array[]): Uint8Array[] {
  const withoutFirstComma = items.map((item, at) => (at === 0 ? item.subarray(1) : item));
  return [Buffer.from(start), ...withoutFirstComma, Buffer.from("]}")];
}
