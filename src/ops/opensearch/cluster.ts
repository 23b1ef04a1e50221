import { readFile } from "node:fs/promises";
import { stringify as queryString } from "node:querystring";
import type { z } from "zod";
import { BelayError, coded } from "../../core/errors.ts";
import { HttpClient } from "../../net/http-client.ts";
import { type JsonObject, parseJson } from "../../util/json.ts";
import { encodeJson } from "../../util/json-text.ts";
import { addressFrom, type Env, requestFailure, sendOnce } from "../http-api.ts";
import { describeNoAnswer, describeRefusal, reasonOf } from "./failures.ts";
import { type Signing, signedHeaders, signingFrom } from "./sigv4.ts";

export interface ClusterRequest<Reply> {
  method?: "GET" | "POST" | "PUT";
  path: string;
  query?: Record<string, string | number | boolean>;
  body?: JsonObject;
  reply: z.ZodType<Reply>;
  /** Whether the reply is plain text, and not JSON. */
  isText?: true;
  /** Whether it changes the cluster. */
  write?: true;
}

/** Sends one request to the cluster, and never retries it. */
export type ClusterApi = <Reply>(request: ClusterRequest<Reply>) => Promise<Reply>;

/** Gives the API for one call of a tool, whose requests end when `signal` does. */
export type ApiFor = (signal: AbortSignal) => ClusterApi;

export interface ClusterSettings {
  /** Holds no credentials, so errors may quote it. */
  url: string;
  headers: Record<string, string>;
  /** What an error must not quote. */
  secrets: string[];
  signing?: Signing;
  caFile?: string;
}

/**
 * The query of a request that the cluster manager answers. Without it, a cluster that has none stays silent for longer
 * than Belay waits, and looks as if it were down. Every version of OpenSearch knows this older name.
 */
export const VIA_MANAGER = { master_timeout: "5s" };
/** The query of a request to all nodes, so that one which hangs does not hold back the answers of the others. */
export const TO_ALL_NODES = { timeout: "8s" };

const TIMEOUT_MS = 20_000;
const MAX_REPLY_BYTES = 500_000_000;

/** Reads the cluster's address and credentials from the `OPENSEARCH_*` variables. */
export function clusterFrom(env: Env): ClusterSettings {
  const { base, login } = addressFrom(env, "OPENSEARCH", "https://search.internal:9200");
  const signing = signingFrom(env);
  if (signing && login) {
    throw new BelayError("invalid_config", "Set OPENSEARCH_AWS_REGION or a user name and password, not both.");
  }
  return {
    url: base,
    headers: {
      "content-type": "application/json",
      "user-agent": "Belay",
      ...(login && { authorization: `Basic ${login.basic}` }),
    },
    secrets: login ? [login.basic, login.password] : [],
    signing,
    caFile: env.OPENSEARCH_CA_FILE || undefined,
  };
}

export async function send<Reply>(
  cluster: ClusterSettings,
  request: ClusterRequest<Reply>,
  signal: AbortSignal,
): Promise<Reply> {
  const { method = "GET", path, query, reply, isText, write: isWrite = false } = request;
  const { url, signing } = cluster;
  const client = await clientFor(cluster);
  const target = new URL(`${url}${path}?${queryString(query)}`);
  const body = encodeJson(request.body);
  const signature = signing && (await signedHeaders(signing, { method, url: target, body }));
  const headers = { ...cluster.headers, ...signature };
  const { status, text } = await sendOnce(
    target,
    { method, headers, body, signal },
    {
      client,
      isWrite,
      timeoutMs: TIMEOUT_MS,
      maxBytes: MAX_REPLY_BYTES,
      describeNoAnswer: (cause) => describeNoAnswer(url, cause),
    },
  );
  if (status >= 400) {
    const secrets = [...cluster.secrets, signature?.["x-amz-security-token"]];
    const hide = (said: string | undefined, secret?: string) => (secret ? said?.replaceAll(secret, "***") : said);
    const reason = secrets.reduce(hide, reasonOf(parseJson(text)));
    throw requestFailure(describeRefusal(url, status, reason, Boolean(signing)), isWrite && status >= 500);
  }
  const parsed = reply.safeParse(isText ? text : parseJson(text));
  if (parsed.success) return parsed.data;
  const advice = "Check that OPENSEARCH_URL names its REST API.";
  throw requestFailure(`The reply of ${url} to ${path} is not what OpenSearch sends. ${advice}`, isWrite);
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
