import { createHash } from "node:crypto";
import { readFile } from "node:fs/promises";
import { BelayError, coded } from "../../core/errors.ts";

interface Keys {
  accessKeyId: string;
  secretAccessKey: string;
  sessionToken?: string;
}

/** How to sign requests to Amazon OpenSearch Service. */
export interface Signing {
  region: string;
  service: string;
  keys(): Promise<Keys>;
}

/** Nothing unless a region is given, so that keys which are in the environment for another purpose are not used. */
export function signingFrom(env: Record<string, string | undefined>): Signing | undefined {
  const region = env.OPENSEARCH_AWS_REGION?.trim();
  if (!region) return undefined;
  if (!/^[a-z\d-]+$/.test(region)) {
    throw new BelayError("invalid_config", "OPENSEARCH_AWS_REGION must be a region, such as eu-west-1.");
  }
  const service = env.OPENSEARCH_AWS_SERVICE || "es";
  if (service !== "es" && service !== "aoss") {
    throw new BelayError("invalid_config", 'OPENSEARCH_AWS_SERVICE must be "es", or "aoss" for Serverless.');
  }
  const given = keysOf((name) => env[name.toUpperCase()]?.trim());
  if (given) return { region, service, keys: async () => given };
  const file = env.AWS_SHARED_CREDENTIALS_FILE;
  if (file) return { region, service, keys: () => readProfile(file, env.AWS_PROFILE || "default") };
  throw new BelayError(
    "invalid_config",
    "OPENSEARCH_AWS_REGION needs AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_SHARED_CREDENTIALS_FILE.",
  );
}

function keysOf(read: (name: string) => string | undefined): Keys | undefined {
  const accessKeyId = read("aws_access_key_id");
  const secretAccessKey = read("aws_secret_access_key");
  if (!accessKeyId || !secretAccessKey) return undefined;
  return { accessKeyId, secretAccessKey, sessionToken: read("aws_session_token") || undefined };
}

/** The file is read for each request, so that temporary keys can be renewed while Belay runs. */
async function readProfile(file: string, profile: string): Promise<Keys> {
  const text = await readFile(file, "utf8").catch((error: unknown) => {
    throw coded(error, "invalid_config", "Cannot read AWS_SHARED_CREDENTIALS_FILE");
  });
  const section = text.split(/^[ \t]*\[/m).find((each) => each.startsWith(`${profile}]`)) ?? "";
  const keys = keysOf((name) => new RegExp(`^[ \\t]*${name}[ \\t]*=[ \\t]*(\\S+)`, "im").exec(section)?.[1]);
  if (keys) return keys;
  throw new BelayError("invalid_config", `AWS_SHARED_CREDENTIALS_FILE has no keys for the profile "${profile}".`);
}

/** The headers that sign one request. */
export async function signedHeaders(
  { region, service, keys }: Signing,
  request: { method: string; url: URL; body?: string },
): Promise<Record<string, string>> {
  const { AwsV4Signer } = await import("aws4fetch");
  const hash = createHash("sha256").update(request.body ?? "");
  const headers = { "x-amz-content-sha256": hash.digest("hex") };
  const signer = new AwsV4Signer({ ...request, url: request.url.href, headers, region, service, ...(await keys()) });
  return Object.fromEntries((await signer.sign()).headers);
}
