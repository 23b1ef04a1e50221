import { messageOf } from "../core/errors.ts";

/** undici's own codes, as the system's codes for the same events. */
const SYSTEM_CODES: Record<string, string> = {
  UND_ERR_CONNECT_TIMEOUT: "ETIMEDOUT",
  UND_ERR_SOCKET: "ECONNRESET",
  UND_ERR_RES_CONTENT_LENGTH_MISMATCH: "ECONNRESET",
  UND_ERR_INVALID_ARG: "EINVAL",
  UND_ERR_NOT_SUPPORTED: "EINVAL",
};

/** A request got no response, or its response broke off. The message is that of the `cause`. */
export class NetworkError extends Error {
  override readonly name = "NetworkError";
  /** False only if no byte of the request left this process. Only then is it safe to send a write again. */
  readonly wasSent: boolean;
  /** Such as `ECONNREFUSED`, `ENOTFOUND` or `ECONNRESET`. `EINVAL` means an address or header that HTTP does not allow. */
  readonly code: string | undefined;

  constructor(cause: unknown, wasSent: boolean) {
    super(messageOf(cause), { cause });
    this.wasSent = wasSent;
    const { code } = Object(cause);
    this.code = typeof code === "string" ? (SYSTEM_CODES[code] ?? code) : undefined;
  }
}
