import { randomUUID } from "node:crypto";
import type { JsonObject } from "../../util/json.ts";
import { encodeJson } from "../../util/json-text.ts";

/**
 * Carries values through the SDK's HTTP transport, whose `JSON.stringify` would write a long integer as a string. The
 * SDK is given a small stand-in for each value, and the value's own JSON takes its place in the response.
 */
export class StandIns {
  /** The JSON of each value, by the JSON of its stand-in. */
  readonly #pending = new Map<string, string>();

  readonly create = (value: JsonObject): JsonObject => {
    const standIn = { standIn: randomUUID() };
    this.#pending.set(JSON.stringify(standIn), encodeJson(value));
    return standIn;
  };

  /** `response`, with the values in it. The SDK writes each message as one chunk, so no stand-in is ever split. */
  replaceIn(response: Response): Response {
    const replacing = new TransformStream<Uint8Array, Uint8Array>({
      transform: (chunk, output) => output.enqueue(this.#replace(chunk)),
    });
    return new Response(response.body?.pipeThrough(replacing), response);
  }

  #replace(chunk: Uint8Array): Uint8Array {
    const bytes = Buffer.from(chunk.buffer, chunk.byteOffset, chunk.byteLength);
    for (const [standIn, json] of this.#pending) {
      const at = bytes.indexOf(standIn);
      if (at < 0) continue;
      this.#pending.delete(standIn);
      return Buffer.concat([bytes.subarray(0, at), Buffer.from(json), bytes.subarray(at + standIn.length)]);
    }
    return chunk;
  }
}
