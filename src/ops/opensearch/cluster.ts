import { readFile } from "node:fs/promises";
import { unescape as unescapeUrl } from "node:querystring";
import type { Client } from "@opensearch-project/opensearch";
import { z } from "zod";
import { BelayError, coded, messageOf } from "../../core/errors.ts";
import { untilAborted } from "../../util/abort.ts";
import { isObject, type JsonObject } from "../../util/json.ts";
import { decodeJson, encodeJson } from "../../util/json-text.ts";
import { abridge } from "../../util/text.ts";

export interface Request<Reply> {
  method?: "GET" | "POST" | "PUT";
  path: string;
  query?: Record<string, string | number | boolean>;
  body?: JsonObject;
  reply: z.ZodType<Reply>;
  /** Whether it changes the cluster. */
  write?: true;
}

/** Sends one request, once. */
export type Ask = <Reply>(request: Request<Reply>) => Promise<Reply>;

export interface Cluster {
  /** Holds no credentials. */
  url: string;
  auth?: { username: string; password: string };
  caFile?: string;
}

const TIMEOUT_MS = 20_000;
const MAY_BE_APPLIED = "The change may have been applied all the same.";

/** Where the cluster is and how to get in, from `OPENSEARCH_*` variables. */
export function clusterFrom(env: Record<string, string | undefined>): Cluster {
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
  return {
    url: url.origin + url.pathname.replace(/\/+$/, ""),
    auth: username ? { username, password } : undefined,
    caFile: env.OPENSEARCH_CA_FILE || undefined,
  };
}

const failedReply = z.object({ meta: z.object({ statusCode: z.number().min(300), body: z.unknown() }) });
const cause = z.object({ type: z.string(), reason: z.string().nullish() });
const errorBody = z.object({ error: cause.extend({ root_cause: z.array(cause).optional() }) });

/** Why a request failed. Only OpenSearch's own errors are quoted: a proxy's page may echo the credentials. */
function explain(error: unknown, { url }: Cluster): string {
  const { statusCode, body } = failedReply.safeParse(error).data?.meta ?? {};
  if (statusCode === 401)
    return `OpenSearch at ${url} refused the login (401). Check OPENSEARCH_USERNAME and OPENSEARCH_PASSWORD.`;
  if (statusCode) {
    const found = errorBody.safeParse(body).data?.error;
    const { type, reason } = found?.root_cause?.[0] ?? found ?? {};
    const why = type ? ` (${type}): ${abridge(reason ?? "no reason given", 600)}` : "";
    return `OpenSearch at ${url} answered ${statusCode}${why}.`;
  }
  const message = messageOf(error);
  if (/certificate/i.test(message)) {
    return `The certificate of OpenSearch at ${url} is not trusted: ${message}. Check OPENSEARCH_CA_FILE and the host name.`;
  }
  return `No answer from OpenSearch at ${url}: ${message}. Check that it is up, and OPENSEARCH_URL.`;
}

function wasTurnedAway(error: unknown): boolean {
  const statusCode = failedReply.safeParse(error).data?.meta.statusCode;
  if (statusCode) return statusCode < 500;
  // The client keeps only the message of a socket's error. Any other error may quote the reply, which proves nothing.
  return (
    error instanceof Error &&
    error.name === "ConnectionError" &&
    /certificate|ECONNREFUSED|ENOTFOUND|EAI_AGAIN/i.test(messageOf(error))
  );
}

/** A client for one request. It leaves no socket to close or go stale, and a rotated CA file takes effect at once. */
async function clientFor(cluster: Cluster): Promise<Client> {
  const { Client, Serializer } = await import("@opensearch-project/opensearch");
  const ca =
    cluster.caFile &&
    (await readFile(cluster.caFile).catch((error: unknown) => {
      throw coded(error, "invalid_config", "Cannot read OPENSEARCH_CA_FILE");
    }));
  return new Client({
    node: cluster.url,
    auth: cluster.auth,
    ssl: { ca },
    agent: { keepAlive: false },
    // The client would send a write again by itself. Whether to repeat a call is for the caller to judge.
    maxRetries: 0,
    requestTimeout: TIMEOUT_MS,
    // The client's own rounds long integers, and refuses a document that has a field named __proto__.
    Serializer: class extends Serializer {
      override serialize = encodeJson;
      override deserialize = <T>(json: string): T => decodeJson(json) as T;
    },
  });
}

export async function send<Reply>(cluster: Cluster, request: Request<Reply>, signal: AbortSignal): Promise<Reply> {
  const { method = "GET", path, query, body, reply, write } = request;
  const { transport } = await clientFor(cluster);
  signal.throwIfAborted();
  const pending = transport.request({ method, path, querystring: query, body });
  const response: unknown = await untilAborted(pending, signal).catch((error: unknown) => {
    if (signal.aborted) pending.abort();
    const why = explain(error, cluster);
    if (!write || wasTurnedAway(error)) throw new BelayError("tool_not_run", why);
    throw new BelayError("tool_may_have_run", `${why} ${MAY_BE_APPLIED}`);
  });
  const parsed = reply.safeParse(isObject(response) && response.body);
  if (parsed.success) return parsed.data;
  const message = `The reply of ${cluster.url} to ${path} is not what OpenSearch sends. Check that OPENSEARCH_URL names its REST API.`;
  if (write) throw new BelayError("tool_may_have_run", `${message} ${MAY_BE_APPLIED}`);
  throw new BelayError("invalid_config", message);
}
