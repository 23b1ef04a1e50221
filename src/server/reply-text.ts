import type { Request } from "express";
import type { Interrupt, Reply } from "../core/events.ts";
import type { Gap } from "../core/gap.ts";
import { encodeJson } from "../util/json-text.ts";

const MAX_GAPS_LISTED = 20;

/** `publicUrl`, or else the address by which the client reached the service. It is only ever shown to that client. */
export function addressOf(req: Request, { publicUrl }: { publicUrl?: string }): string {
  if (publicUrl) return publicUrl.replace(/\/+$/, "");
  const forwarded = (name: string): string | undefined => req.get(`x-forwarded-${name}`)?.split(",")[0]?.trim();
  return `${forwarded("proto") ?? req.protocol}://${forwarded("host") ?? req.get("host")}${req.baseUrl}`;
}

/** The answer, for a protocol that has only text. */
export function answerOf({ answer, output }: Reply): string {
  return answer || (output === undefined ? "" : encodeJson(output));
}

/**
 * What a reader must know beside the answer, as Markdown paragraphs: why there is none, what it lacks, and what waits
 * for a person. `address` is that of the HTTP service, if one is listening.
 */
export function notesOn(reply: Reply, address: string | undefined): string[] {
  const { status, error, threadId, gaps, interrupts } = reply;
  return [
    status === "failed" && `The run failed (${error?.code}): ${error?.message}`,
    status === "cancelled" && "The run was cancelled before it had finished.",
    gaps.length > 0 && `**Gaps in this answer**\n${listGaps(gaps)}`,
    gaps.some(({ kind }) => kind === "sign_in") &&
      (address
        ? `Sign in at <${address}/#/servers>, and then ask again.`
        : "Sign in with `belay mcp login`, and then ask again."),
    status === "interrupted" && `**Waiting for a person**\n${interrupts.map(describeQuestion).join("\n")}`,
    status === "interrupted" && whereToAnswer(threadId, address),
  ].filter((note) => note !== false);
}

function listGaps(gaps: Gap[]): string {
  // A write that may have happened must not be among those that are left out.
  const isInDoubt = ({ outcome }: Gap): number => Number(outcome === "unknown");
  const lines = new Set(
    gaps
      .toSorted((a, b) => isInDoubt(b) - isInDoubt(a))
      .map(({ server, tool, reason }) => item(tool || server ? `\`${tool ?? server}\`: ${reason}` : reason)),
  );
  const listed = [...lines].slice(0, MAX_GAPS_LISTED);
  if (lines.size > listed.length) listed.push(item(`and ${lines.size - listed.length} more`));
  return listed.join("\n");
}

function describeQuestion({ id, text, role }: Interrupt): string {
  return item(`${text} (\`${id}\`${role ? `, for someone with the role "${role}"` : ""})`);
}

function whereToAnswer(threadId: string, address: string | undefined): string {
  const thread = `threads/${encodeURIComponent(threadId)}`;
  const route = `\`POST ${address ?? ""}/api/v1/${thread}/resume\``;
  const where = address
    ? `Answer in Belay's console at <${address}/#/${thread}>, or with ${route}.`
    : `Close this server, start \`belay serve\` on the same project, and answer in its console or with ${route}.`;
  return `A message here does not answer it. ${where} The run then goes on there.`;
}

function item(text: string): string {
  return `- ${text.replaceAll("\n", "\n  ")}`;
}
