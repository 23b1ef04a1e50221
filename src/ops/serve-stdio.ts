import { finished } from "node:stream";
import { type JSONRPCMessage, type McpServer, parseJSONRPCMessage, type Transport } from "@modelcontextprotocol/server";
import { serveStdio } from "@modelcontextprotocol/server/stdio";
import { coded } from "../core/errors.ts";
import { decodeJson, encodeJson } from "../util/json-text.ts";
import type { Serving } from "./serve-http.ts";

export function serveOnStdio(factory: () => McpServer): Serving {
  return serveStdio(factory, { transport: new StdioTransport() });
}

/** Takes the place of the SDK's transport, which rounds long integers. */
class StdioTransport implements Transport {
  onmessage?: Transport["onmessage"];
  onerror?: Transport["onerror"];
  onclose?: Transport["onclose"];
  #partial = "";
  #isClosed = false;

  async start(): Promise<void> {
    process.stdout.on("error", () => void this.close());
    process.stdin.setEncoding("utf8").on("data", this.#read);
    finished(process.stdin, () => void this.close());
  }

  send(message: JSONRPCMessage): Promise<void> {
    return new Promise((resolve, reject) => {
      process.stdout.write(`${encodeJson(message)}\n`, (error) => (error ? reject(error) : resolve()));
    });
  }

  async close(): Promise<void> {
    if (this.#isClosed) return;
    this.#isClosed = true;
    process.stdin.off("data", this.#read).pause();
    this.onclose?.();
  }

  /** `readline` would also end a line at U+2028, which may stand unescaped in JSON. */
  readonly #read = (chunk: string): void => {
    const [first = "", ...others] = chunk.split("\n");
    const lines = [this.#partial + first, ...others];
    this.#partial = lines.pop() ?? "";
    for (const line of lines) this.#receive(line);
  };

  #receive(line: string): void {
    try {
      this.onmessage?.(parseJSONRPCMessage(decodeJson(line)));
    } catch (error) {
      this.onerror?.(coded(error, "invalid_request", "a line of input is not an MCP message"));
    }
  }
}
