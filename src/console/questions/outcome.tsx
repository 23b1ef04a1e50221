import type { ReactNode } from "react";
import useSWRImmutable from "swr/immutable";
import type { Reply } from "../../core/events.ts";
import { get, path } from "../api/client.ts";
import { brief, briefArguments, showJson } from "../ui/format.ts";
import { Notice } from "../ui/parts.tsx";
import type { Asked } from "./question.tsx";
import { asObject, optionOf } from "./shape.ts";

/** This tab's answer to a question. It is `late` if the question was settled first, and `unknown` if the reply was lost. */
export interface Attempt {
  answer: unknown;
  result: "pending" | "stored" | "late" | "unknown";
}

/** How a question was settled, and no more than is known. */
export function Outcome({ interrupt, attempt }: { interrupt: Asked; attempt?: Attempt }): ReactNode {
  const settledBy = useSettler(interrupt, attempt?.result !== "stored");
  if (!attempt)
    return <Notice tone="plain">{settledBy ?? "This was answered elsewhere, or it expired or was withdrawn."}</Notice>;
  const { answer, result } = attempt;
  const yours = !interrupt.toolCall ? "answer" : asObject(answer).approved ? "approval" : "denial";
  switch (result) {
    case "pending":
      return <Notice tone="plain">{settledBy ?? `Your ${yours} was sent. Belay has not confirmed it yet.`}</Notice>;
    case "stored":
      if (interrupt.toolCall)
        return <Notice tone={yours === "approval" ? "good" : "plain"}>You {deed(interrupt, answer)}.</Notice>;
      return (
        <Notice tone="plain">You {deed(interrupt, answer)}. If the expert refuses that, it asks again here.</Notice>
      );
    case "late":
      return (
        <Notice tone="warn" isFeedback>
          Your {yours} came too late, and did not count.{" "}
          {settledBy ?? "The question had already been answered or withdrawn, or had expired."}
        </Notice>
      );
    case "unknown":
      return (
        <Notice tone="warn">
          The reply to your {yours} was lost.{" "}
          {settledBy ?? "The question is settled now, by your answer or by another."}
        </Notice>
      );
  }
}

/** `approved delete_index index="logs"`. */
function deed({ toolCall }: Asked, answer: unknown): string {
  if (!toolCall) return `answered ${typeof answer === "boolean" ? optionOf(answer).label : brief(showJson(answer, 0))}`;
  return `${asObject(answer).approved ? "approved" : "denied"} ${toolCall.name} ${briefArguments(toolCall.arguments)}`.trim();
}

/** Who settled the question and how, as a sentence. An approver from outside the thread is not told. */
function useSettler(interrupt: Asked, isNeeded: boolean): string | undefined {
  const read = (): Promise<Reply> => get(path`/runs/${interrupt.runId}`);
  const once = { refreshInterval: 0, shouldRetryOnError: false };
  const { data } = useSWRImmutable(isNeeded ? ["settled", interrupt.id] : null, read, once);
  const found = data?.answers?.find(({ interruptId }) => interruptId === interrupt.id);
  if (!found) return undefined;
  return found.by ? `The user “${found.by}” ${deed(interrupt, found.answer)}.` : "It expired, or was withdrawn.";
}
