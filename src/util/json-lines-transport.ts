import type { Readable, Writable } from "node:stream";
import { parseJSONRPCMessage, type Transport } from "@modelcontextprotocol/server";
import { coded } from "../core/errors.ts";
import { decodeJson, encodeJson } from "./json-text.ts";

const NEWLINE = 0x0a;

/** An MCP server's stdio transport, with one JSON-RPC message on each line. The SDK's own rounds long integers. */
export class JsonLinesTransport implements Transport {
  onmessage?: Transport["onmessage"];
  onerror?: Transport["onerror"];
  onclose?: Transport["onclose"];
  #markClosed = (): void => {};
  /** Resolves once either side has ended the connection. */
  readonly closed = new Promise<void>((resolve) => {
    this.#markClosed = resolve;
  }).then(() => this.onclose?.());

  constructor(
    private readonly input: Readable,
    protected readonly output: Writable,
  ) {}

  async start(): Promise<void> {
    const close = (): void => void this.close();
    this.output.on("error", close);
    this.#read().then(close, close);
  }

  async send(message: object): Promise<void> {
    this.output.write(`${encodeJson(message)}\n`);
  }

  async close(): Promise<void> {
    this.input.destroy();
    this.#markClosed();
  }

  /** Handles one line. No more input is read until this resolves. */
  protected async receive(line: Buffer): Promise<void> {
    try {
      this.onmessage?.(parseJSONRPCMessage(decodeJson(line.toString())));
    } catch (error) {
      this.onerror?.(coded(error, "invalid_request", "a line of input is not an MCP message"));
    }
  }

  /** Gets the size of the current line whenever it grows. Throwing closes the connection. */
  protected checkSize?(bytes: number): void;

  /** This does not use `readline`, which would also end a line at U+2028. JSON may contain that unescaped. */
  async #read(): Promise<void> {
    let pieces: Buffer[] = [];
    let size = 0;
    for await (let chunk of this.input) {
      while (chunk.length > 0) {
        const end = chunk.indexOf(NEWLINE);
        const piece = end < 0 ? chunk : chunk.subarray(0, end);
        size += piece.length;
        this.checkSize?.(size);
        pieces.push(piece);
        if (end < 0) break;
        await this.receive(Buffer.concat(pieces));
        [pieces, size, chunk] = [[], 0, chunk.subarray(end + 1)];
      }
    }
  }
}
