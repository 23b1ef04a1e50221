import type { ServerResponse } from "node:http";
import type { Writable } from "node:stream";
import { encodeJson } from "../util/json-text.ts";

/** Every JSON reply is written here, and so keeps the digits of its long integers. */
export function sendJson(res: ServerResponse, status: number, body: unknown, type = "application/json"): undefined {
  const text = encodeJson(body);
  res
    .writeHead(status, { "content-type": `${type}; charset=utf-8`, "content-length": Buffer.byteLength(text) })
    .end(text);
}

/** The line that carries `data` in a server-sent event, and the empty line that ends the event. */
export function dataFrame(data: object): string {
  return `data: ${encodeJson(data)}\n\n`;
}

/** Many calls can wait for one client, and they share one pair of listeners. */
const draining = new WeakMap<Writable, Promise<void>>();

/** Resolves once the client can take more, or has left. Whoever writes without end must wait for this in between. */
export function drained(output: Writable): Promise<void> {
  if (!output.writableNeedDrain || output.destroyed) return Promise.resolve();
  const waiting =
    draining.get(output) ??
    new Promise<void>((resolve) => {
      const done = (): void => {
        draining.delete(output.off("drain", done).off("close", done));
        resolve();
      };
      output.on("drain", done).on("close", done);
    });
  draining.set(output, waiting);
  return waiting;
}
