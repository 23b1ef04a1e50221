import { StringDecoder } from "node:string_decoder";
import { createParser } from "eventsource-parser";
import { BelayError } from "../core/errors.ts";
import { NetworkError } from "../net/network-error.ts";
import { isObject, type JsonObject, parseObject } from "../util/json.ts";
import { abridge } from "../util/text.ts";
import type { PartialReply } from "./partial-reply.ts";
import { providerError, retryableError } from "./provider-error.ts";

const MAX_BYTES = 256 * 2 ** 20;
const HAS_ARGUMENTS = /"(arguments|input)"/;

/**
 * Passes each server-sent event of `body` to `apply`, which fills in `reply`. For each network chunk that held an event,
 * it yields the new text, which may be empty. Comments and pings yield nothing, or they would hide a stalled model.
 * Throws if the stream ends before the model has finished.
 */
export async function* readReply(
  body: AsyncIterable<Buffer>,
  reply: PartialReply,
  apply: (event: JsonObject) => void,
): AsyncGenerator<string> {
  const decoder = new StringDecoder("utf8");
  let bytes = 0;
  let events = 0;
  /** The body so far, until it proves to be an event stream. A server that ignores `stream` sends plain JSON. */
  let plainBody = "";
  let hasEnded = false;

  function onData(data: string): void {
    events++;
    const event = parseEvent(data);
    if (!event) throw retryableError(`sent something other than a JSON event: ${abridge(data, 200)}`);
    apply(event);
  }

  const parser = createParser({
    onEvent({ event, data }) {
      if (reply.isClosed || !data.trim() || event === "ping" || event === "keepalive") return;
      if (event === "error") throw providerError(parseObject(data) ?? data);
      if (!data.startsWith("[DONE]")) return onData(data);
      reply.isClosed = true;
      // Some servers never name a reason. A gateway also ends a broken stream in this way, but then has no usage.
      if (reply.usage.outputTokens > 0) reply.stopReason ??= "stop";
    },
  });

  try {
    for await (const chunk of body) {
      bytes += chunk.length;
      if (bytes > MAX_BYTES) throw new BelayError("model_refused", "sent a reply that does not end");
      const [text, eventsBefore] = [decoder.write(chunk), events];
      parser.feed(text);
      if (events === 0) plainBody += text;
      if (events > eventsBefore) yield reply.takeNewText();
      if (reply.isClosed) break;
    }
    hasEnded = true;
    parser.feed(`${decoder.end()}\n\n`);
    if (events === 0 && /^\s*[{<]/.test(plainBody)) onData(plainBody);
  } catch (error) {
    // Once the model has finished, a cut can lose only the usage, and that is not worth asking again.
    if (!(reply.stopReason && (hasEnded || error instanceof NetworkError))) throw error;
  }
  if (!reply.stopReason) throw retryableError("the stream ended before the model had finished");
  yield reply.takeNewText(true);
}

/** Only a call's arguments can hold a long integer, so the many events of text are spared the search for one. */
function parseEvent(data: string): JsonObject | undefined {
  if (HAS_ARGUMENTS.test(data)) return parseObject(data);
  try {
    const event: unknown = JSON.parse(data);
    return isObject(event) ? event : undefined;
  } catch {
    return undefined;
  }
}
