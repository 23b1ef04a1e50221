import "./questions.css";
import { type MouseEvent, type ReactNode, useMemo, useState } from "react";
import type { Interrupt } from "../../core/events.ts";
import { ApiError, launch, path } from "../api/client.ts";
import { refreshAll, useHasRole } from "../api/resources.ts";
import { Payload } from "../ui/code.tsx";
import { Icon } from "../ui/icon.tsx";
import { Failure, Time } from "../ui/parts.tsx";
import { type Action, useAction } from "../ui/use-action.ts";
import { Control } from "./control.tsx";
import { formOf, initialOf } from "./shape.ts";

type Send = Action<[answer: unknown]>;

interface QuestionProps {
  interrupt: Interrupt;
  threadId: string;
  /** Where it comes from, for use outside its thread. */
  children?: ReactNode;
  onSettled?(by: "you" | "another"): void;
}

/** What a run waits for: an approval, or any other question. Its text is never read as Markdown. */
export function Question({ interrupt, threadId, children, onSettled }: QuestionProps): ReactNode {
  const { id, text, toolCall, role, expiresAt, schema } = interrupt;
  const mayAnswer = useHasRole(role);
  const send = useAction(async (answer: unknown) => {
    await launch(path`/threads/${threadId}/resume`, { answers: { [id]: answer } }).catch((error: unknown) => {
      if (error instanceof ApiError && error.code === "already_settled") onSettled?.("another");
      throw error;
    });
    onSettled?.("you");
    await refreshAll();
  });
  // An approval's first line only repeats the call, which is shown in full.
  const words = toolCall ? text.replace(/^Run .*\?$\n?/m, "") : text;
  return (
    <section className="question card" aria-label={toolCall ? `Approval of ${toolCall.name}` : "Question"}>
      <header>
        <Icon name="pause" />
        <h2>{toolCall ? "Approval needed" : "Answer needed"}</h2>
        {expiresAt && (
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
      <Failure title="The answer was not taken" error={send.error} />
      {!mayAnswer ? (
        <p className="muted">Only someone with the role “{role}” can answer. It is in their inbox.</p>
      ) : toolCall ? (
        <Approval send={send} />
      ) : (
        <Answer schema={schema} send={send} />
      )}
    </section>
  );
}

/** Not a form, so that Enter in the reason's box approves nothing. */
function Approval({ send }: { send: Send }): ReactNode {
  const [reason, setReason] = useState("");
  const decide = (approved: boolean, { detail: clicks }: MouseEvent): void => {
    // The second half of a double click may land on the next approval, which has just moved up.
    if (clicks < 2) send.run({ approved, reason: reason.trim() || undefined });
  };
  return (
    <fieldset className="buttons" disabled={send.isBusy}>
      <input
        type="text"
        aria-label="Reason"
        placeholder="Reason (optional)"
        value={reason}
        onChange={(event) => setReason(event.target.value)}
      />
      <button type="button" onClick={(event) => decide(false, event)}>
        Deny
      </button>
      <button type="button" className="primary" onClick={(event) => decide(true, event)}>
        Approve
      </button>
    </fieldset>
  );
}

function Answer({ schema, send }: { schema: Interrupt["schema"]; send: Send }): ReactNode {
  const form = useMemo(() => formOf(schema), [schema]);
  const [isRaw, setRaw] = useState(false);
  const [value, setValue] = useState(() => form.shape && initialOf(form.shape));
  const shape = isRaw ? ({ kind: "json" } as const) : form.shape;
  const toggle = (): void => {
    // The form cannot show every value, and must not send one that it does not show.
    if (isRaw) setValue(form.shape && initialOf(form.shape));
    setRaw(!isRaw);
  };
  return (
    <form
      onSubmit={(event) => {
        event.preventDefault();
        send.run(value);
      }}
    >
      {shape && (
        <Control key={shape.kind} shape={shape} label="Your answer" isRequired value={value} onChange={setValue} />
      )}
      {shape?.kind === "json" && <Payload title="It must fit this schema" value={schema} />}
      <fieldset className="buttons" disabled={send.isBusy}>
        {form.shape?.kind !== "json" && (
          <button type="button" className="quiet small raw" onClick={toggle}>
            {isRaw ? "Use the form" : "Write JSON"}
          </button>
        )}
        {form.shortcuts.map((option) => (
          <button key={JSON.stringify(option)} type="button" onClick={() => send.run(option.value)}>
            {option.label}
          </button>
        ))}
        {shape && (
          <button type="submit" className="primary">
            Answer
          </button>
        )}
      </fieldset>
    </form>
  );
}
