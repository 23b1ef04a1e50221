import "./questions.css";
import { type ReactNode, useState } from "react";
import type { Interrupt } from "../../core/events.ts";
import { hasCode, isInDoubt, path, post } from "../api/client.ts";
import { kept, useKept } from "../api/kept.ts";
import { refreshAll, useHasRole } from "../api/resources.ts";
import { type Action, ActionButton, Feedback, useAction } from "../ui/action.tsx";
import { Payload } from "../ui/code.tsx";
import { Icon } from "../ui/icon.tsx";
import { Time } from "../ui/parts.tsx";
import { AnswerForm } from "./answer-form.tsx";
import { type Attempt, Outcome } from "./outcome.tsx";
import { refusalIn } from "./refusal.ts";

export type Asked = Interrupt & { threadId: string; runId: string };

interface QuestionProps {
  interrupt: Asked;
  /** Whether the service still lists it. */
  isOpen: boolean;
  /** Without this, a settled question goes, unless the person has to be told that their answer may not have counted. */
  showsSettled: boolean;
  /** Where it comes from, for use outside its thread. */
  children?: ReactNode;
}

/** What a run waits for: an approval, or any other question. Its text is never read as Markdown. */
export function Question({ interrupt, isOpen, showsSettled, children }: QuestionProps): ReactNode {
  const { id, threadId, toolCall, role, expiresAt } = interrupt;
  const mayAnswer = useHasRole(role);
  const [attempt, setAttempt] = useState<Attempt>();
  const send = useAction(async (answer: unknown) => {
    const inDoubt = attempt?.result === "unknown" ? attempt : undefined;
    setAttempt(inDoubt ?? { answer, result: "pending" });
    try {
      await post(path`/threads/${threadId}/resume`, { answers: { [id]: answer }, wait: false });
      setAttempt({ answer, result: "stored" });
    } catch (error) {
      const isLate = hasCode(error, "already_settled");
      // After a lost reply, what settled the question may have been this person's own answer.
      setAttempt(
        isInDoubt(error)
          ? { answer, result: "unknown" }
          : (inDoubt ?? (isLate ? { answer, result: "late" } : undefined)),
      );
      throw error;
    } finally {
      void refreshAll();
    }
  });
  const isSettled = !isOpen || attempt?.result === "stored" || hasCode(send.error, "already_settled");
  if (!isOpen && !showsSettled && attempt?.result !== "late" && attempt?.result !== "unknown") return null;

  const outcome = isSettled ? <Outcome interrupt={interrupt} attempt={attempt} /> : undefined;
  const words = wordsOf(interrupt);
  const name = toolCall ? `Approval of ${toolCall.name}` : "Question";
  return (
    <section
      className={`question card ${isSettled ? "settled" : ""}`}
      aria-label={isSettled ? "Settled" : name}
      tabIndex={-1}
    >
      <header>
        <Icon name={isSettled ? "check" : "pause"} />
        <h2>{isSettled ? "No longer waiting" : toolCall ? "Approval needed" : "Answer needed"}</h2>
        {expiresAt && !isSettled && (
          <small>
            Expires <Time at={expiresAt} />
          </small>
        )}
      </header>
      {children}
      {toolCall && (
        <p>
          Run <code>{toolCall.name}</code>
          {toolCall.server && ` on the server “${toolCall.server}”`}?
        </p>
      )}
      {toolCall && <Payload title="Arguments" value={toolCall.arguments} />}
      {words && <p className="verbatim">{words}</p>}
      {!mayAnswer ? (
        (outcome ?? <p className="muted">Only someone with the role “{role}” can answer. It is in their inbox.</p>)
      ) : toolCall ? (
        (outcome ?? <Approval id={id} send={send} />)
      ) : (
        <AnswerForm interrupt={interrupt} send={send} outcome={outcome} />
      )}
      {!isSettled && !refusalIn(send.error) && <Feedback on={send} failure="The answer was not taken" />}
    </section>
  );
}

/** Leaves out what the card shows in a better way: the call to approve, and why the last answer was refused. */
function wordsOf({ text, toolCall, refused }: Interrupt): string {
  const asked = refused ? text.replace(/\nThe last answer was refused: .*/s, "") : text;
  return toolCall ? asked.replace(/^Run .*\?$\n?/m, "") : asked;
}

/** Not a form, so that Enter in the reason's box approves nothing. */
function Approval({ id, send }: { id: string; send: Action<[answer: unknown]> }): ReactNode {
  const [reason, setReason] = useKept(kept(`reason.${id}`, ""));
  const decide = (approved: boolean): void => send.run({ approved, reason: reason.trim() || undefined });
  return (
    <div className="buttons">
      <input
        type="text"
        aria-label="Reason"
        placeholder="Reason (optional)"
        value={reason}
        onChange={(event) => setReason(event.target.value)}
      />
      <ActionButton isBusy={send.isBusy} onClick={() => decide(false)}>
        Deny
      </ActionButton>
      <ActionButton className="primary" isBusy={send.isBusy} onClick={() => decide(true)}>
        Approve
      </ActionButton>
    </div>
  );
}
