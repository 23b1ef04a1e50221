import { type KeyboardEvent, type ReactNode, useEffect, useRef, useState } from "react";
import { launch, path } from "../api/client.ts";
import { refreshAll } from "../api/resources.ts";
import { keep, recall } from "../api/storage.ts";
import { Icon } from "../ui/icon.tsx";
import { Failure } from "../ui/parts.tsx";
import { useAction } from "../ui/use-action.ts";

interface ComposerProps {
  expert: string;
  /** The expert, as people call it. */
  title: string;
  /** A new thread, if not given. */
  threadId?: string;
  /** What sending now would mean, if that is not plain. */
  hint?: string;
  /** Messages to send with one click. */
  suggestions?: string[];
  onSent(threadId: string): void;
  /** Given while there is a run to stop. */
  onStop?(): void;
}

/** With a touch screen, Enter makes a new line, and the keyboard is not brought up unasked. */
const hasKeyboard = (): boolean => !matchMedia("(pointer: coarse)").matches;

/** `crypto.randomUUID` is missing from pages that are served over plain HTTP. */
const randomId = (): string => Array.from(crypto.getRandomValues(new Uint32Array(3)), (n) => n.toString(36)).join("");

export function Composer({ expert, title, threadId, hint, suggestions, onSent, onStop }: ComposerProps): ReactNode {
  const draft = `draft.${threadId ?? ""}`;
  const [text, setText] = useState(() => recall("sessionStorage", draft) ?? "");
  const box = useRef<HTMLTextAreaElement>(null);
  const attempt = useRef<{ of: string; key: string }>(undefined);
  const write = (next: string): void => {
    setText(next);
    keep("sessionStorage", draft, next);
  };
  useEffect(() => {
    if (hasKeyboard()) box.current?.focus();
  }, []);

  const send = useAction(async (message: string) => {
    // The same message keeps its key, so that sending it again after a lost reply starts no second run.
    const of = JSON.stringify([expert, message]);
    if (attempt.current?.of !== of) attempt.current = { of, key: randomId() };
    const { key } = attempt.current;
    const body = { message, threadId: threadId ?? `thread_${key}` };
    await launch(path`/experts/${expert}/chat`, body, { "idempotency-key": key });
    attempt.current = undefined;
    // Whatever was typed meanwhile stays.
    const typed = box.current?.value ?? message;
    if (typed.startsWith(message)) write(typed.slice(message.length));
    onSent(body.threadId);
    void refreshAll();
  });
  const submit = (event: { preventDefault(): void }): void => {
    event.preventDefault();
    if (text.trim()) send.run(text);
  };
  const onKeyDown = (event: KeyboardEvent): void => {
    if (event.nativeEvent.isComposing) return;
    if (event.key === "Enter" && !event.shiftKey && hasKeyboard()) submit(event);
  };

  return (
    <div className="composer column">
      {suggestions && (
        <div className="suggestions">
          {suggestions.map((message) => (
            <button key={message} type="button" onClick={() => send.run(message)}>
              {message}
            </button>
          ))}
        </div>
      )}
      <Failure title="The message was not sent" error={send.error} />
      <form onSubmit={submit}>
        <textarea
          ref={box}
          rows={1}
          aria-label="Message"
          placeholder={`Ask ${title}…`}
          value={text}
          onChange={(event) => write(event.target.value)}
          onKeyDown={onKeyDown}
        />
        {onStop && (
          <button type="button" onClick={onStop}>
            <Icon name="stop" /> Stop
          </button>
        )}
        <button type="submit" className="primary" aria-label="Send" disabled={!text.trim() || send.isBusy}>
          <Icon name={send.isBusy ? "spinner" : "up"} />
        </button>
      </form>
      <small>{hint ?? (hasKeyboard() && "Enter sends. Shift+Enter makes a new line.")}</small>
    </div>
  );
}
