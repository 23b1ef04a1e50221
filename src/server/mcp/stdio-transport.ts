import type { Readable, Writable } from "node:stream";
import {
  isJSONRPCRequest,
  type JSONRPCMessage,
  ProtocolErrorCode,
  parseJSONRPCMessage,
} from "@modelcontextprotocol/server";
import { BelayError } from "../../core/errors.ts";
import type { Caller } from "../../host/access.ts";
import type { Host } from "../../host/host.ts";
import { JsonLinesTransport } from "../../util/json-lines-transport.ts";
import { decodeBody, tooLarge } from "../body.ts";
import { problemOf } from "../problem.ts";
import { drained } from "../send.ts";
import { checkIds, MAX_MCP_VALUES } from "./message.ts";

/** JSON-RPC leaves this code to a server's own errors. */
const SERVER_ERROR = -32000;

/** Applies the limits of an HTTP request to each message, and answers a message that it refuses with the reason. */
export class StdioTransport extends JsonLinesTransport {
  constructor(
    input: Readable,
    output: Writable,
    private readonly host: Host,
    private readonly caller: Caller,
  ) {
    super(input, output);
  }

  protected override checkSize(bytes: number): void {
    const { bodyBytes } = this.host.config.limits;
    if (bytes <= bodyBytes) return;
    // The id of a line that is too long is unknown, so only closing the connection can end the client's call.
    const error = tooLarge(bodyBytes);
    void this.#refuse(error, undefined);
    throw error;
  }

  protected override async receive(line: Buffer): Promise<void> {
    // A client may write several requests before it reads, so reading pauses only once the client is far behind.
    if (this.output.writableLength > this.host.config.limits.bodyBytes) await drained(this.output);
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
