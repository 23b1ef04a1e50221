import { readFile } from "node:fs/promises";
import { stringify as queryString, unescape as unescapeUrl } from "node:querystring";
import { z } from "zod";
import { BelayError, coded, messageOf } from "../../core/errors.ts";
import { HttpClient } from "../../net/http-client.ts";
import { NetworkError } from "../../net/network-error.ts";
import { readBody } from "../../net/response.ts";
import { Deadline } from "../../util/abort.ts";
import { type JsonObject, parseJson } from "../../util/json.ts";
import { encodeJson } from "../../util/json-text.ts";
import { abridge } from "../../util/text.ts";

export interface ClusterRequest<Reply> {
  method?: "GET" | "POST" | "PUT";
  path: string;
  query?: Record<string, string | number | boolean>;
  body?: JsonObject;
  reply: z.ZodType<Reply>;
  /** Whether it changes the cluster. */
  write?: true;
}

/** Sends one request to the cluster, and never retries it. */
export type ClusterApi = <Reply>(request: ClusterRequest<Reply>) => Promise<Reply>;

export interface ClusterSettings {
  /** Holds no credentials, so errors may quote it. */
  url: string;
  headers: Record<string, string>;
  caFile?: string;
}

const TIMEOUT_MS = 20_000;
const MAX_REPLY_BYTES = 500_000_000;
const MAY_BE_APPLIED = "The change may have been applied all the same.";

/** Reads the cluster's address and credentials from the `OPENSEARCH_*` variables. */
export function clusterFrom(env: Record<string, string | undefined>): ClusterSettings {
  const given = env.OPENSEARCH_URL?.trim();
  const url = given ? URL.parse(given) : null;
  if (!url || !/^https?:$/.test(url.protocol)) {
    // The value is not quoted, since it may hold a password.
    const fault = given ? "is not an http or https address" : "is not set";
    throw new BelayError("invalid_config", `OPENSEARCH_URL ${fault}. Give one such as https://search.internal:9200.`);
  }
  const username = env.OPENSEARCH_USERNAME || unescapeUrl(url.username);
  const password = env.OPENSEARCH_PASSWORD || unescapeUrl(url.password);
  if (Boolean(username) !== Boolean(password)) {
    throw new BelayError("invalid_config", "Set both OPENSEARCH_USERNAME and OPENSEARCH_PASSWORD, or neither.");
  }
  const authorization = `Basic ${Buffer.from(`${username}:${password}`).toString("base64")}`;
  return {
    url: url.origin + url.pathname.replace(/\/+$/, ""),
    headers: { "content-type": "application/json", "user-agent": "Belay", ...(username && { authorization }) },
    caFile: env.OPENSEARCH_CA_FILE || undefined,
  };
}

export async function send<Reply>(
  cluster: ClusterSettings,
  request: ClusterRequest<Reply>,
  signal: AbortSignal,
): Promise<Reply> {
  const { method, path, query, body, reply, write } = request;
  const { url, headers } = cluster;
  const failure = (message: string, mayHaveRun: boolean): BelayError =>
    write && mayHaveRun
      ? new BelayError("tool_may_have_run", `${message} ${MAY_BE_APPLIED}`)
      : new BelayError("tool_not_run", message);

  const client = await clientFor(cluster);
  const target = new URL(`${url}${path}?${queryString(query)}`);
  const deadline = new Deadline(TIMEOUT_MS, () => new Error("Request timed out"), signal);
  const { status, bytes } = await client
    .request(target, { method, headers, body: encodeJson(body), signal: deadline.signal })
    .then(async (response) => ({ ...response, ...(await readBody(response, MAX_REPLY_BYTES)) }))
    .catch((error: unknown) => {
      throw failure(describeNoAnswer(url, messageOf(error)), !(error instanceof NetworkError) || error.wasSent);
    })
    .finally(() => deadline.release());
  const json = parseJson(bytes.toString());
  if (status >= 400) throw failure(describeStatus(url, status, json), status >= 500);
  const parsed = reply.safeParse(json);
  if (parsed.success) return parsed.data;
  const advice = "Check that OPENSEARCH_URL names its REST API.";
  throw failure(`The reply of ${url} to ${path} is not what OpenSearch sends. ${advice}`, true);
}

/** Each request gets a new client, so no connection goes stale, and a rotated CA file takes effect at once. */
async function clientFor({ caFile }: ClusterSettings): Promise<HttpClient> {
  if (!caFile) return new HttpClient({ connectTimeoutMs: TIMEOUT_MS });
  const ca = await readFile(caFile).catch((error: unknown) => {
    throw coded(error, "invalid_config", "Cannot read OPENSEARCH_CA_FILE");
  });
  const { Agent } = await import("undici");
  return new HttpClient({
    connectTimeoutMs: TIMEOUT_MS,
    createDispatcher: (options) => new Agent({ ...options, connect: { ...options.connect, ca } }),
  });
}

const cause = z.object({ type: z.string(), reason: z.string().nullish() });
const errorBody = z.object({ error: cause.extend({ root_cause: z.array(cause).optional() }) });

/** Quotes only OpenSearch's own errors, because a proxy's error page may echo the credentials. */
function describeStatus(url: string, status: number, body: unknown): string {
  if (status === 401)
    return `OpenSearch at ${url} refused the login (401). Check OPENSEARCH_USERNAME and OPENSEARCH_PASSWORD.`;
  const found = errorBody.safeParse(body).data?.error;
  const { type, reason } = found?.root_cause?.[0] ?? found ?? {};
  const why = type ? ` (${type}): ${abridge(reason ?? "no reason given", 600)}` : "";
  return `OpenSearch at ${url} answered ${status}${why}.`;
}

function describeNoAnswer(url: string, message: string): string {
  return /certificate/i.test(message)
    ? `The certificate of OpenSearch at ${url} is not trusted: ${message}. Check OPENSEARCH_CA_FILE and the host name.`
    : `No answer from OpenSearch at ${url}: ${message}. Check that it is up, and OPENSEARCH_URL.`;
}
