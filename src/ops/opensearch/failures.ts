import { z } from "zod";
import { abridge } from "../../util/text.ts";

const MAX_REASON_LENGTH = 400;

/** An exception, as OpenSearch writes it. */
export const exception = z.object({
  type: z.string(),
  reason: z.string().nullish(),
  get caused_by() {
    return exception.optional();
  },
});
type Exception = z.output<typeof exception>;

function innermost(outer: Exception): Exception {
  return outer.caused_by ? innermost(outer.caused_by) : outer;
}

/** An exception, its cause, and the bottom of the chain, which usually says most. */
export function describeException(outer: Exception, cause: Exception = outer): string {
  const chain = [outer, cause, innermost(cause)];
  const parts = chain.map(({ type, reason }) => (reason ? `${type}: ${abridge(reason, MAX_REASON_LENGTH)}` : type));
  return [...new Set(parts)].join(", caused by ");
}

/** A request to all nodes succeeds even if some of them fail. This says which did, if any. */
export function describeNodeFailures(failures: Exception[]): string | undefined {
  const [first] = failures;
  return first && `${failures.length} of the nodes gave no answer (${describeException(first)}).`;
}

const openSearchError = z.object({
  error: exception.extend({
    root_cause: z.array(exception).default([]),
    failed_shards: z.array(z.object({ reason: exception })).default([]),
  }),
});
const optional = z.string().optional();
/** Amazon's front end writes `Message` or `message`, and OpenSearch writes `error` for a path that it does not know. */
const plainError = z.object({ Message: optional, message: optional, error: optional });

/** OpenSearch before 2.0 calls the cluster manager the master. */
export const NO_MANAGER = /(cluster_manager|master)_not_discovered_exception|no (cluster-manager|master)\]/;

/** Why a request was refused. Only errors in a known form are quoted, since a proxy's page may echo the credentials. */
export function reasonOf(body: unknown): string | undefined {
  const found = openSearchError.safeParse(body).data?.error;
  const cause = found?.failed_shards[0]?.reason ?? found?.caused_by ?? found?.root_cause[0];
  if (found) return describeException(found, cause);
  const { Message, message, error } = plainError.safeParse(body).data ?? {};
  // When a signature does not match, Amazon goes on to quote the signed headers.
  return (Message ?? message ?? error)?.split(/\s*The Canonical String/)[0];
}

export function describeRefusal(url: string, status: number, reason: string | undefined, isSigned: boolean): string {
  const login = isSigned
    ? "Check the AWS keys, OPENSEARCH_AWS_REGION and the domain's access policy."
    : "Check OPENSEARCH_USERNAME and OPENSEARCH_PASSWORD.";
  if (!reason && status === 401) return `OpenSearch at ${url} refused the login (401). ${login}`;
  const answered = `OpenSearch at ${url} answered ${status}`;
  if (!reason) return `${answered}.`;
  const said = `${answered}: ${abridge(reason, 3 * MAX_REASON_LENGTH).replace(/\.$/, "")}.`;
  if (NO_MANAGER.test(reason)) return `The cluster has no cluster manager. ${said}`;
  if (reason.includes("User: anonymous")) return `${said} To sign requests, set OPENSEARCH_AWS_REGION.`;
  const isAboutLogin = status === 401 ? !reason.includes("is not allowed") : /signature|security token/i.test(reason);
  return isAboutLogin ? `${said} ${login}` : said;
}

export function describeNoAnswer(url: string, message: string): string {
  return /certificate/i.test(message)
    ? `The certificate of OpenSearch at ${url} is not trusted: ${message}. Check OPENSEARCH_CA_FILE and the host name.`
    : `No answer from OpenSearch at ${url}: ${message}. Check that it is up, and OPENSEARCH_URL.`;
}
