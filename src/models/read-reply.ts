import type { Readable } from "node:stream";
import { StringDecoder } from "node:string_decoder";
import { createParser } from "eventsource-parser";
import { BelayError, messageOf } from "../core/errors.ts";
import { parseObject } from "../util/json.ts";
import { abridge } from "../util/text.ts";
import { Draft } from "./draft.ts";
import { providerFailure, transient } from "./failure.ts";
import type { Protocol } from "./protocol.ts";

const MAX_BYTES = 256 * 2 ** 20;
/** How long a server has to end its response after the last event, so that the connection can be used again. */
const LINGER_MS = 1000;

export interface ReplyListener {
  /** The text that one network chunk added. */
  text(text: string): void;
  /** A chunk held an event. Comments and pings do not count, or they would hide a stalled model. */
  progress(): void;
}

/** Reads a response to its end. Rejects with a coded error unless the model said why it stopped. */
export function readReply(body: Readable, protocol: Protocol, listener: ReplyListener): Promise<Draft> {
  const draft = new Draft();
  const fold = protocol.reader(draft);
  const decoder = new StringDecoder("utf8");
  let bytes = 0;
  let events = 0;
  /** The body so far, until it proves to be an event stream. */
  let plain = "";

  function onData(data: string): void {
    events++;
    const event = parseObject(data);
    if (!event) throw transient(`sent something other than a JSON event: ${abridge(data, 200)}`);
    fold(event);
  }

  const parser = createParser({
    onEvent({ event, data }) {
      if (draft.closed || !data.trim() || event === "ping" || event === "keepalive") return;
      if (event === "error") throw providerFailure(parseObject(data) ?? data);
      if (data.startsWith("[DONE]")) draft.closed = true;
      else onData(data);
    },
  });

  return new Promise((resolve, reject) => {
    let settled = false;

    function settle(problem = "the stream ended before the model had finished"): void {
      settled = true;
      // Once the model has finished, only its usage can be missing, and that is not worth asking again.
      if (draft.ending) resolve(draft);
      else reject(transient(problem));
    }

    function feed(text: string, last: boolean): void {
      if (settled) return;
      const seen = events;
      try {
        if (bytes > MAX_BYTES) throw new BelayError("model_refused", "sent a reply that does not end");
        parser.feed(text);
        plain = events > 0 ? "" : plain + text;
        if (last && /^\s*[{<]/.test(plain)) onData(plain);
      } catch (error) {
        if (!(last && draft.ending)) {
          settled = true;
          reject(error instanceof BelayError ? error : transient(`the stream was garbled: ${messageOf(error)}`));
          body.destroy();
          return;
        }
      }
      if (events > seen) listener.progress();
      const fresh = draft.takeFresh();
      if (fresh) listener.text(fresh);
      if (last || draft.closed) settle();
      if (draft.closed && !last) {
        const timer = setTimeout(() => body.destroy(), LINGER_MS).unref();
        body.once("close", () => clearTimeout(timer));
      }
    }

    // Not `data`, which comes once for each token: this takes all that one read of the socket has brought.
    body.on("readable", () => {
      for (let chunk: Buffer | null = body.read(); chunk; chunk = body.read()) {
        bytes += chunk.length;
        feed(decoder.write(chunk), false);
      }
    });
    body.on("end", () => feed(`${decoder.end()}\n\n`, true));
    body.on("error", (error) => settle(`the stream was cut: ${error.message}`));
  });
}
