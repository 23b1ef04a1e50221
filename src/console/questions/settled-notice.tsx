import type { ReactNode } from "react";
import useSWR from "swr";
import useSWRImmutable from "swr/immutable";
import type { Reply } from "../../core/events.ts";
import { abridge } from "../../util/text.ts";
import { client } from "../api/client.ts";
import type { ThreadInterrupt } from "../api/resources.ts";
import { href } from "../shell/route.ts";
import { briefArguments, showJson } from "../ui/format.ts";
import { Notice, type Tone } from "../ui/parts.tsx";
import { OutcomeBadge } from "../writes/outcome-badge.tsx";
import { asObject, optionOf } from "./shape.ts";

/** This tab's answer to a question. It is `late` if the question was settled first, and `unknown` if the reply was lost. */
export interface Attempt {
  answer: unknown;
  result: "pending" | "stored" | "late" | "unknown";
}

/** Says how a question was settled, as far as this tab knows. */
export function SettledNotice({ interrupt, attempt }: { interrupt: ThreadInterrupt; attempt?: Attempt }): ReactNode {
  const settledBy = useSettledBy(interrupt, attempt?.result !== "stored");
  const [tone, text] = attempt ? describeAttempt(interrupt, attempt, settledBy) : [];
  return (
    <>
      <Notice tone={tone ?? "plain"} isFeedback={attempt?.result === "late"}>
        {text ?? settledBy ?? "This was answered elsewhere, or it expired or was withdrawn."}
      </Notice>
      {attempt?.result === "stored" && asObject(attempt.answer).approved === true && (
        <CallOutcome interrupt={interrupt} />
      )}
    </>
  );
}

/** What came of an approved call, from the record of writes, which an approver from outside the thread may read too. */
function CallOutcome({ interrupt: { toolCall, createdAt, approval } }: { interrupt: ThreadInterrupt }): ReactNode {
  // In a thread, which gives no `createdAt`, the call's own card shows this.
  const key = toolCall && createdAt ? { callId: toolCall.id, since: createdAt } : null;
  const [write] = useSWR(key, (query) => client.writes.list(query)).data?.writes ?? [];
  if (!write)
    return (
      key && approval?.approvers && <p className="muted">It is sent once {approval.approvers} people have approved.</p>
    );
  return (
    <p className="labels" role="status">
      The call was sent. <OutcomeBadge outcome={write.outcome} /> <a href={href("writes")}>See the record of writes</a>
    </p>
  );
}

function describeAttempt(interrupt: ThreadInterrupt, { answer, result }: Attempt, settledBy?: string): [Tone, string] {
  const yours = !interrupt.toolCall ? "answer" : asObject(answer).approved ? "approval" : "denial";
  if (result === "pending") return ["plain", settledBy ?? `Your ${yours} was sent. Belay has not confirmed it yet.`];
  if (result === "stored") {
    const caveat = interrupt.toolCall ? "" : " If the expert refuses that, it asks again here.";
    return [yours === "approval" ? "good" : "plain", `You ${describeAnswer(interrupt, answer)}.${caveat}`];
  }
  return result === "late"
    ? ["warn", `Your ${yours} came too late, and did not count. ${settledBy ?? "The question was no longer open."}`]
    : ["warn", `The reply to your ${yours} was lost. ${settledBy ?? "Your answer or another has settled this."}`];
}

/** An answer in words, such as `approved delete_index index="logs"`. */
function describeAnswer({ toolCall }: ThreadInterrupt, answer: unknown): string {
  if (!toolCall)
    return `answered ${typeof answer === "boolean" ? optionOf(answer).label : abridge(showJson(answer, 0), 200)}`;
  return `${asObject(answer).approved ? "approved" : "denied"} ${toolCall.name} ${briefArguments(toolCall.arguments)}`.trim();
}

/** Who settled the question and how, as a sentence. An approver from outside the thread cannot read this. */
function useSettledBy(interrupt: ThreadInterrupt, isNeeded: boolean): string | undefined {
  const read = (): Promise<Reply> => client.runs.get(interrupt.runId);
  const once = { refreshInterval: 0, shouldRetryOnError: false };
  const { data } = useSWRImmutable(isNeeded ? ["settled", interrupt.id] : null, read, once);
  const found = data?.answers?.find(({ interruptId }) => interruptId === interrupt.id);
  if (!found) return undefined;
  return found.by
    ? `The user “${found.by}” ${describeAnswer(interrupt, found.answer)}.`
    : "It expired, or was withdrawn.";
}
