import type { AssistantMessage, Image, Message, ToolMessage } from "../core/message.ts";
import { IMAGE_BYTES } from "../core/usage.ts";
import { IMAGE_TYPES } from "../util/image-type.ts";
import { type JsonObject, listOf } from "../util/json.ts";
import type { Quirks } from "./differences.ts";
import { asObject, asText, toJson } from "./fields.ts";
import { NO_ANSWER } from "./fillers.ts";
import { PrefixCache } from "./prefix-cache.ts";
import { legalName, type Protocol, type Replayed, shortCallId } from "./protocol.ts";
import type { ModelSettings } from "./settings.ts";

const NOTHING = new Uint8Array();

export interface Target {
  protocol: Protocol;
  modelId: string;
  /** Identifies this model and its address. A message's `replay` data is sent only to where it came from. */
  origin: string;
  settings: ModelSettings;
}

interface EncodedMessage {
  items: Uint8Array;
  /** The size that the context window counts. */
  bytes: number;
  /** A result's share of the user message that follows its step. */
  userParts?: Uint8Array;
  /** The ids by which the request knows the message's calls, or the one call that it answers. */
  callIds?: string[];
}

/** Encodes threads for one model and one set of quirks. It encodes each logged message once, however often it is sent. */
export class ThreadEncoder {
  readonly #messages = new WeakMap<Message, EncodedMessage>();
  readonly #threads = new PrefixCache<Uint8Array>();

  constructor(
    private readonly target: Target,
    private readonly quirks: Quirks,
  ) {}

  sizeOf(message: Message): number {
    return this.#encoded(message).bytes;
  }

  /** Gives the items of a JSON array, each with a comma before it. Each call must be followed by its result, in order. */
  encode(messages: readonly Message[]): Uint8Array {
    return this.#threads.update(messages, (added, earlier) => appended(earlier, this.#items(added)));
  }

  #items(messages: readonly Message[]): Uint8Array[] {
    const thread: Uint8Array[] = [];
    const parts: Uint8Array[] = [];
    let openIds: string[] = [];
    messages.forEach((message, at) => {
      const isResult = message.role === "tool";
      const { items, userParts, callIds = [] } = this.#encoded(message, isResult ? openIds.shift() : undefined);
      thread.push(items);
      if (!isResult) openIds = [...callIds];
      if (userParts?.length) parts.push(userParts);
      if (parts.length === 0 || messages[at + 1]?.role === "tool") return;
      if (items.length > 0 && this.quirks.has("alternatingRoles")) thread.push(this.#encoded(NO_ANSWER).items);
      thread.push(...enclose(',{"role":"user","content":[', parts.splice(0)));
    });
    return thread;
  }

  #encoded(message: Message, callId?: string): EncodedMessage {
    const cached = this.#messages.get(message);
    if (cached && (callId === undefined || callId === cached.callIds?.[0])) return cached;
    const encoded = message.role === "assistant" ? this.#reply(message) : this.#input(message, callId);
    // Logged messages are frozen. Any other may be changed by its owner before the next request.
    if (Object.isFrozen(message)) this.#messages.set(message, encoded);
    return encoded;
  }

  #reply(message: AssistantMessage): EncodedMessage {
    const { protocol, origin } = this.target;
    const replay = asObject(message.replay?.provider === origin && message.replay.data);
    const calls = this.#legalCalls(message, replay);
    const items = encodeItems(protocol.reply({ message, replay, calls }, this.quirks));
    return { items, bytes: items.length, callIds: calls.map(({ id }) => id) };
  }

  #legalCalls({ toolCalls = [] }: AssistantMessage, replay: JsonObject): Replayed["calls"] {
    const signedIds = listOf(replay.callIds).map(asText).filter(Boolean);
    // Middleware may have added or removed a call since.
    const areUsable = new Set(signedIds).size === toolCalls.length && !this.quirks.has("reusesCallIds");
    return toolCalls.map((call, at) => ({
      id: (areUsable && signedIds[at]) || shortCallId(call.id),
      name: legalName(call.name),
      arguments: call.arguments,
    }));
  }

  #input(written: Exclude<Message, AssistantMessage>, callId: string | undefined): EncodedMessage {
    // Some providers refuse a blank message.
    const message = /\S/.test(written.content) ? written : { ...written, content: "(empty)" };
    if (message.role === "tool") return this.#result(message, callId ?? shortCallId(message.toolCallId));
    const images = this.#viewable(message.role === "user" ? message.images : undefined);
    const items = encodeItems([this.target.protocol.prompt(message, images)]);
    return { items, bytes: countedBytes(items.length, images) };
  }

  #result(message: ToolMessage, callId: string): EncodedMessage {
    const images = this.#viewable(message.images);
    const result = this.target.protocol.result(message, callId, images);
    const [items, userParts] = [encodeItems(result.items), encodeItems(result.userParts)];
    return { items, userParts, bytes: countedBytes(items.length + userParts.length, images), callIds: [callId] };
  }

  #viewable(images: Image[] = []): Image[] {
    return this.target.settings.vision ? images.filter(({ mimeType }) => IMAGE_TYPES.includes(mimeType)) : [];
  }
}

/** The size that the context window counts for a message of `encoded` bytes, which include its images. */
function countedBytes(encoded: number, images: Image[]): number {
  return images.reduce((sum, { base64 }) => sum + IMAGE_BYTES - base64.length, encoded);
}

/**
 * Encodes items of a JSON array, each with a comma before it. It avoids `Buffer.from`, because a small buffer that is
 * cached would keep a whole slab of Node's shared pool alive.
 */
export function encodeItems(items: object[]): Uint8Array {
  return items.length > 0 ? new TextEncoder().encode(`,${toJson(items).slice(1, -1)}`) : NOTHING;
}

/** Completes a JSON object whose last field is an array. `start` ends with that array's opening bracket. */
export function enclose(start: string, items: Uint8Array[]): Uint8Array[] {
  const withoutFirstComma = items.map((item, at) => (at === 0 ? item.subarray(1) : item));
  return [Buffer.from(start), ...withoutFirstComma, Buffer.from("]}")];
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
