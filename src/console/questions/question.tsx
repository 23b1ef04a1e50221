import "./questions.css";
import { type ReactNode, useState } from "react";
import { client, hasCode, isInDoubt } from "../api/client.ts";
import { refreshAll, type ThreadInterrupt, useHasRole, useMe } from "../api/resources.ts";
import { Feedback, useAction } from "../ui/action.tsx";
import { Icon } from "../ui/icon.tsx";
import { Time } from "../ui/parts.tsx";
import { AnswerForm } from "./answer-form.tsx";
import { Decision, Progress, ProposedCall } from "./approval.tsx";
import { refusalIn } from "./refusal.ts";
import { type Attempt, SettledNotice } from "./settled-notice.tsx";

interface QuestionProps {
  interrupt: ThreadInterrupt;
  /** Whether the service still lists it. */
  isOpen: boolean;
  /** If false, a settled question is removed, unless the person had begun an answer that may not have counted. */
  showsSettled: boolean;
  /** Says where the question comes from, when it is shown outside its thread. */
  children?: ReactNode;
}

/** What a run waits for: an approval, or any other question. Its text is never read as Markdown. */
export function Question({ interrupt, isOpen, showsSettled, children }: QuestionProps): ReactNode {
  const { id, threadId, text, toolCall, approval, role, expiresAt } = interrupt;
  const mayAnswer = useHasRole(role);
  const me = useMe().data?.user;
  const [attempt, setAttempt] = useState<Attempt>();
  const [hasTyped, setHasTyped] = useState(false);
  const send = useAction(async (answer: unknown) => {
    // Once a reply has been lost, it may be that earlier answer which settles the question.
    const inDoubt = attempt?.result === "unknown" ? attempt : undefined;
    setAttempt(inDoubt ?? { answer, result: "pending" });
    try {
      await client.resume(threadId, { answers: { [id]: answer }, wait: false });
      setAttempt({ answer, result: "stored" });
    } catch (error) {
      if (isInDoubt(error)) setAttempt({ answer, result: "unknown" });
      else setAttempt(inDoubt ?? (isTooLate(error) ? { answer, result: "late" } : undefined));
      throw error;
    } finally {
      void refreshAll();
    }
  });
  // After one approval of several, the question is still open, and this person may yet deny it.
  const waitsForOthers = isOpen && interrupt.approvedBy?.includes(me ?? "");
  const isSettled = !isOpen || (!waitsForOthers && (attempt?.result === "stored" || isTooLate(send.error)));
  const needsTelling = attempt ? attempt.result === "late" || attempt.result === "unknown" : hasTyped;
  if (!isOpen && !showsSettled && !needsTelling) return null;

  const outcome = isSettled ? <SettledNotice interrupt={interrupt} attempt={attempt} /> : undefined;
  // An approval's text only restates the call, which the card shows in full.
  const words = approval ? approval.note : text;
  const name = isSettled ? "Settled" : toolCall ? `Approval of ${toolCall.name}` : "Question";
  const className = isSettled ? "question card settled" : "question card";
  return (
    <section className={className} aria-label={name} tabIndex={-1} onInput={() => setHasTyped(true)}>
      <header>
        <Icon name={isSettled ? "check" : "pause"} />
        <h2>
          {isSettled
            ? interrupt.approvedBy
              ? "No longer waiting for you"
              : "No longer waiting"
            : toolCall
              ? "Approval needed"
              : "Answer needed"}
        </h2>
        {expiresAt && !isSettled && (
          <small>
            Expires <Time at={expiresAt} />
          </small>
        )}
      </header>
      {children}
      <ProposedCall interrupt={interrupt} isInThread={!children} />
      {words && <p className="verbatim">{words}</p>}
      {!mayAnswer ? (
        (outcome ?? (
          <>
            <Progress interrupt={interrupt} />
            <p className="muted">Only someone with the role “{role}” can answer. It is in their inbox.</p>
          </>
        ))
      ) : toolCall ? (
        (outcome ?? <Decision interrupt={interrupt} send={send} />)
      ) : (
        <AnswerForm interrupt={interrupt} send={send} outcome={outcome} />
      )}
      {!isSettled && !refusalIn(send.error) && <Feedback on={send} failure="The answer was not taken" />}
    </section>
  );
}

/** Whether an answer was refused because the question had been settled, or its thread deleted. */
const isTooLate = (error: unknown): boolean => hasCode(error, "already_settled") || hasCode(error, "not_found");
