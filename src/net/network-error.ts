import { messageOf } from "../core/errors.ts";

/** undici's own codes, as the system's codes for the same events. */
const SYSTEM_CODES: Record<string, string> = {
  UND_ERR_CONNECT_TIMEOUT: "ETIMEDOUT",
  UND_ERR_SOCKET: "ECONNRESET",
  UND_ERR_RES_CONTENT_LENGTH_MISMATCH: "ECONNRESET",
  UND_ERR_INVALID_ARG: "EINVAL",
  UND_ERR_NOT_SUPPORTED: "EINVAL",
};

/** What mends each kind of failed TLS handshake, by the error's code. */
const TLS_ADVICE: [RegExp, (host: string) => string][] = [
  [
    /SELF_SIGNED|^UNABLE_TO_(GET_ISSUER|VERIFY_LEAF)|^CERT_(UNTRUSTED|SIGNATURE_FAILURE)$/,
    (host) => `the certificate of ${host} is not trusted; set "tls.caFile" to the file of its authority`,
  ],
  [/ALTNAME_INVALID/, (host) => `the certificate of ${host} is for another name; use that name in the URL`],
  [/^CERT_(HAS_EXPIRED|NOT_YET_VALID)$/, (host) => `the certificate of ${host} is not valid today; it must be renewed`],
  [
    /ALERT_(CERTIFICATE_|BAD_CERTIFICATE|UNKNOWN_CA|HANDSHAKE_FAILURE)/,
    (host) => `${host} wants a client certificate that it trusts; set "tls.certFile" and "tls.keyFile"`,
  ],
  [
    /WRONG_VERSION_NUMBER|PACKET_LENGTH_TOO_LONG/,
    (host) => `${host} does not speak TLS; check the URL's scheme and port`,
  ],
];

/** The error's message, or for a failed TLS handshake a sentence that names the host and the setting that mends it. */
export function explainTlsError(error: unknown, host: string): string {
  const code = String(Object(error).code);
  const advise = TLS_ADVICE.find(([pattern]) => pattern.test(code))?.[1];
  return advise ? `${advise(host)} (${code})` : messageOf(error);
}

/** A request got no response, or its response broke off. By default, the message is that of the `cause`. */
export class NetworkError extends Error {
  override readonly name = "NetworkError";
  /** False only if no byte of the request left this process. Only then is it safe to send a write again. */
  readonly wasSent: boolean;
  /** Such as `ECONNREFUSED`, `ENOTFOUND` or `ECONNRESET`. `EINVAL` means an address or header that HTTP does not allow. */
  readonly code: string | undefined;

  constructor(cause: unknown, wasSent: boolean, message = messageOf(cause)) {
    super(message, { cause });
    this.wasSent = wasSent;
    const { code } = Object(cause);
    this.code = typeof code === "string" ? (SYSTEM_CODES[code] ?? code) : undefined;
  }
}
