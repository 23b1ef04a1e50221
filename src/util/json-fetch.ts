import { parseJson } from "./json.ts";
import { encodeJson, tagLongIntegers, untagLongIntegers } from "./json-text.ts";

// The MCP SDK's HTTP servers read and write with plain `JSON`. These two functions get long integers past them.

type Fetch = (request: Request, options?: { parsedBody?: unknown }) => Promise<Response>;

/** A copy of a JSON value to put in a reply that `keepingDigits` will send. */
export function tagged<T>(value: T): T {
  return JSON.parse(tagLongIntegers(encodeJson(value)));
}

/** Gives `fetch` the request's body with its long integers intact, and writes those of a `tagged` reply as numbers. */
export function keepingDigits(fetch: Fetch): Fetch {
  return async (request, options) => {
    const parsedBody = options?.parsedBody ?? parseJson(await request.clone().text());
    const response = await fetch(request, { ...options, parsedBody });
    // The SDK writes each message as one chunk, so no tag is split.
    const body = response.body
      ?.pipeThrough(new TextDecoderStream())
      .pipeThrough(
        new TransformStream<string, string>({ transform: (text, out) => out.enqueue(untagLongIntegers(text)) }),
      )
      .pipeThrough(new TextEncoderStream());
    return new Response(body, response);
  };
}
