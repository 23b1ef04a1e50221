import type { ThreadFact } from "../core/log.ts";
import type { Logger } from "../core/logger.ts";
import { lastText } from "../core/message.ts";
import type { ThreadSummary } from "../core/thread.ts";
import { oneStep } from "../graph/temporary-run.ts";
import { newId } from "../util/ids.ts";
import type { Caller } from "./access.ts";
import type { Directory } from "./directory.ts";

export type NoteFact = Extract<ThreadFact, { type: "note" }>;

/** The model will read a note, so it first passes the expert's `input` middleware, which may redact or refuse it. */
export async function screenNote(
  text: string,
  { tenant, user, roles }: Caller,
  { id: threadId, expert }: Pick<ThreadSummary, "id" | "expert">,
  { experts, logger }: { readonly experts: Directory; readonly logger: Logger },
): Promise<string> {
  const ctx = {
    tenant,
    user,
    roles,
    context: {},
    expert,
    threadId,
    runId: "",
    log: logger.child({ tenant, threadId }),
  };
  const input = { messages: [{ role: "user", content: text } as const] };
  // A note or an alert is stored even while its expert is not served. The service's own middleware still applies to it.
  const program = experts.served.get(expert)?.program ?? oneStep().within(experts.middleware, {});
  const accepted = await program.accept(input, ctx);
  return lastText(accepted.messages ?? [], "user") ?? "";
}

export function noteBy(author: string, content: string): NoteFact {
  const createdAt = new Date().toISOString();
  return { type: "note", message: { id: newId("msg"), role: "user", content, author, note: true, createdAt } };
}
