import type { Readable, Writable } from "node:stream";
import {
  isJSONRPCRequest,
  type JSONRPCMessage,
  ProtocolErrorCode,
  parseJSONRPCMessage,
  type Transport,
} from "@modelcontextprotocol/server";
import { BelayError, hasCode } from "../../core/errors.ts";
import type { Caller } from "../../host/access.ts";
import type { Host } from "../../host/host.ts";
import { encodeJson } from "../../util/json-text.ts";
import { decodeBody, tooLarge } from "../body.ts";
import { problemOf } from "../problem.ts";
import { drained } from "../send.ts";
import { checkIds, MAX_MCP_VALUES } from "./message.ts";

const NEWLINE = 0x0a;
/** JSON-RPC leaves this code to a server's own errors. */
const SERVER_ERROR = -32000;

/**
 * One JSON-RPC message to a line. Unlike the SDK's transport, it holds each message to the limits of an HTTP request,
 * answers one that it refuses, keeps long integers, and takes no more from a client that is not reading.
 */
export class StdioTransport implements Transport {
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
    private readonly output: Writable,
    private readonly host: Host,
    private readonly caller: Caller,
  ) {}

  async start(): Promise<void> {
    this.output.on("error", () => void this.close());
    void this.#read().then(() => this.close());
  }

  async send(message: object): Promise<void> {
    this.output.write(`${encodeJson(message)}\n`);
  }

  async close(): Promise<void> {
    this.input.destroy();
    this.#markClosed();
  }

  async #read(): Promise<void> {
    try {
      for await (const line of linesOf(this.input, this.host.config.limits.bodyBytes)) {
        // A client may write a few requests before it reads, so it is held up only once it is far behind.
        if (this.output.writableLength > this.host.config.limits.bodyBytes) await drained(this.output);
        await this.#receive(line);
      }
    } catch (error) {
      // The id of a line that is too long is not known, so only the end of the connection can end its call.
      if (hasCode(error, "too_large")) await this.#refuse(error, undefined);
    }
  }

  async #receive(line: Buffer): Promise<void> {
    if (line.every((byte) => byte <= 0x20)) return;
    try {
      const message = asMessage(decodeBody(line, { ...this.host.config.limits, maxValues: MAX_MCP_VALUES }));
      if (isJSONRPCRequest(message)) this.host.quotas.countRequest(this.caller.tenant);
      this.onmessage?.(message);
    } catch (error) {
      await this.#refuse(error, idIn(line));
    }
  }

  #refuse(error: unknown, id: string | number | undefined): Promise<void> {
    const { status, code, detail } = problemOf(error, this.host.logger);
    const message = `[${code}] ${detail}`;
    this.onerror?.(new Error(message));
    const number = status === 400 || status === 413 ? ProtocolErrorCode.InvalidRequest : SERVER_ERROR;
    return this.send({ jsonrpc: "2.0", id: id ?? null, error: { code: number, message } });
  }
}

/** Throws `too_large` as soon as a line has more than `limit` bytes. */
async function* linesOf(input: AsyncIterable<Buffer>, limit: number): AsyncGenerator<Buffer> {
  let pieces: Buffer[] = [];
  let size = 0;
  for await (let chunk of input) {
    while (chunk.length > 0) {
      const end = chunk.indexOf(NEWLINE);
      const piece = end < 0 ? chunk : chunk.subarray(0, end);
      size += piece.length;
      if (size > limit) throw tooLarge(limit);
      pieces.push(piece);
      if (end < 0) break;
      yield Buffer.concat(pieces);
      [pieces, size, chunk] = [[], 0, chunk.subarray(end + 1)];
    }
  }
}

function asMessage(value: unknown): JSONRPCMessage {
  checkIds(value);
  try {
    return parseJSONRPCMessage(value);
  } catch (cause) {
    throw new BelayError("invalid_request", "each line must be one JSON-RPC message, and not a batch", { cause });
  }
}

/** The id of a request that was refused, if it can be read, so that the client knows which of its calls has failed. */
function idIn(line: Buffer): string | number | undefined {
  try {
    const { id, method } = JSON.parse(line.toString());
    return method !== undefined && (typeof id === "string" || Number.isSafeInteger(id)) ? id : undefined;
  } catch {
    return undefined;
  }
}
