import {
  type FetchFunction,
  type Logger,
  LogLevel,
  WebAPIHTTPError,
  WebAPIPlatformError,
  WebAPIRateLimitedError,
  WebAPIRequestError,
  WebClient,
  type WebClientOptions,
} from "@slack/web-api";
import { BelayError, hasCode, messageOf } from "../../core/errors.ts";
import { httpClients } from "../../net/http-client.ts";
import { readBody } from "../../net/response.ts";
import type { NetworkSettings } from "../../net/settings.ts";
import { parseRetryAfter } from "../../util/retry.ts";

const MAX_REPLY_BYTES = 16 * 2 ** 20;

/** What an operator can do about the refusals that are commonest. */
const REMEDIES: Record<string, string> = {
  invalid_auth: "check the token",
  not_allowed_token_type: "botToken must begin with xoxb-, and appToken with xapp-",
  token_revoked: "install the app again, and use its new token",
  account_inactive: "install the app again, and use its new token",
  missing_scope: "give the app that scope, and install it again",
  channel_not_found: "check the channel's id, and invite the app if the channel is private",
  not_in_channel: "invite the app to the channel",
  is_archived: "unarchive the channel, or name another",
};

const ignore = (): void => {};

/** Slack's packages would write to the console, and their debug lines hold whole messages. Belay logs failures itself. */
export const noLogger: Logger = {
  debug: ignore,
  info: ignore,
  warn: ignore,
  error: ignore,
  setLevel: ignore,
  setName: ignore,
  getLevel: () => LogLevel.ERROR,
};

/** Where Slack's API is, and how it is reached. */
export interface SlackAddress extends NetworkSettings {
  apiUrl: string;
}

export const httpClientFor = httpClients({ connectTimeoutMs: 10_000, useNodeProxy: true });

/** A client with these options sends each request once, because a post that is sent again after a lost reply shows twice. */
export function clientOptions(address: SlackAddress, signal: AbortSignal): WebClientOptions {
  const http = httpClientFor(address);
  const fetch: FetchFunction = async (url, { headers: given = {}, body } = {}) => {
    const headers = Object.fromEntries(Object.entries(given).map(([name, value]) => [name.toLowerCase(), value]));
    const response = await http.request(new URL(url), { method: "POST", headers, body: String(body), signal });
    return new Response(String((await readBody(response, MAX_REPLY_BYTES)).bytes), response);
  };
  return { slackApiUrl: address.apiUrl, fetch, retryConfig: { retries: 0 }, rejectRateLimitedCalls: true };
}

/** A client of the Web API, whose requests end with `signal`. */
export function slackClient(address: SlackAddress, token: string, signal: AbortSignal): WebClient {
  return new WebClient(token, { ...clientOptions(address, signal), logger: noLogger });
}

/** Whether Slack has refused a call with one of these errors. */
export function isRefusal(error: unknown, ...names: string[]): boolean {
  return error instanceof WebAPIPlatformError && names.includes(error.data.error);
}

/** Says why a call failed. An operator can mend nearly all that Slack refuses, so each failure is worth another attempt. */
export function failureOf(error: unknown): BelayError {
  if (hasCode(error, "notice_failed")) return error;
  const failure = (message: string, retryAfterMs?: number): BelayError =>
    new BelayError("notice_failed", message, { retryable: true, retryAfterMs });
  if (error instanceof WebAPIRateLimitedError) {
    return failure(`Slack's rate limit asks for a pause of ${error.retryAfter} s`, error.retryAfter * 1000);
  }
  if (error instanceof WebAPIHTTPError) {
    return failure(`Slack answered with HTTP ${error.statusCode}`, parseRetryAfter(error.headers["retry-after"]));
  }
  if (error instanceof WebAPIRequestError) return failure(`the request to Slack failed: ${messageOf(error.original)}`);
  if (!(error instanceof WebAPIPlatformError)) return failure(messageOf(error));
  // For a reply that is not JSON, this is its whole body, in which a proxy may have quoted the request and its token.
  const name = error.data.error;
  if (!/^\w{1,80}$/.test(name ?? "")) return failure("the reply did not come from Slack's API: check apiUrl");
  const needed = "needed" in error.data ? ` (${error.data.needed})` : "";
  return failure(`Slack answered ${name}${needed}${Object.hasOwn(REMEDIES, name) ? `: ${REMEDIES[name]}` : ""}`);
}
