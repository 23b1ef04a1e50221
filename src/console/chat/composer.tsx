import { type KeyboardEvent, type ReactNode, useEffect, useRef } from "react";
import { abridge } from "../../util/text.ts";
import { type Chat, hasCode } from "../api/client.ts";
import { refreshAll } from "../api/resources.ts";
import { useTabState } from "../api/tab-state.ts";
import { type Action, ActionButton, Feedback, useAction } from "../ui/action.tsx";
import { hasKeyboard } from "../ui/focus.ts";
import { Icon, IconButton } from "../ui/icon.tsx";
import { Notice } from "../ui/parts.tsx";
import { draftOf, isRepeatOf, sendMessage, sendNote, unconfirmedOf } from "./draft.ts";
import { AttachButton, FileChips, useDraftFiles } from "./draft-files.tsx";

interface ComposerProps {
  /** Without an expert nothing can be sent, and `hint` should say why. */
  expert?: { name: string; title: string };
  /** If this is not given, the message begins a new thread. */
  threadId?: string;
  /** Opens the new thread to the tenant. */
  shared?: true;
  /** A line under the box that says what sending would do now. */
  hint?: string;
  /** Messages to send with one click. */
  suggestions?: string[];
  onSent?(threadId: string): Promise<void> | void;
  /** Given while there is a run to stop. */
  stop?: Action<[]> & { runId: string };
  /** Called with -1 for PageUp, and with 1 for PageDown. */
  onPage?(direction: number): void;
}

const PAGE_KEYS: Record<string, number> = { PageUp: -1, PageDown: 1 };

export function Composer(props: ComposerProps): ReactNode {
  const { expert, threadId, shared, hint, suggestions, onSent, stop, onPage } = props;
  const [text, setText] = useTabState(draftOf(threadId));
  const [unconfirmed] = useTabState(unconfirmedOf(threadId));
  const attached = useDraftFiles(threadId);
  const hasFiles = attached.files.length > 0;
  const canSend = (hasFiles || text.trim() !== "") && !attached.isReading;
  const box = useRef<HTMLTextAreaElement>(null);
  useEffect(() => {
    box.current?.setSelectionRange(box.current.value.length, box.current.value.length);
    if (hasKeyboard()) box.current?.focus();
  }, []);

  const send = useAction(async (to: string, message: string) => {
    try {
      const id = await sendMessage({ expert: to, message, shared }, threadId);
      await onSent?.(id);
    } finally {
      void refreshAll();
    }
  });
  const addNote = useAction(async (id: string) => {
    await sendNote(id, text).finally(refreshAll);
    await onSent?.(id);
  });
  const submit = (event: { preventDefault(): void }): void => {
    event.preventDefault();
    if (expert && canSend) send.run(expert.name, text);
  };
  const onKeyDown = (event: KeyboardEvent<HTMLElement>): void => {
    if (event.nativeEvent.isComposing) return;
    if (event.key === "Enter" && !event.shiftKey && hasKeyboard()) submit(event);
    const direction = PAGE_KEYS[event.key];
    // A draft that is too long for the box needs these keys itself.
    if (onPage && direction && event.currentTarget.scrollHeight <= event.currentTarget.clientHeight + 1) {
      event.preventDefault();
      onPage(direction);
    }
  };
  const repeat = unconfirmed.find((chat) => isRepeatOf(chat, expert?.name, text, attached.files));
  const isUnanswered = hasCode(send.error, "unreachable");
  const inDoubt =
    expert && !send.isBusy && (text || hasFiles || isUnanswered) ? (repeat ?? unconfirmed.at(-1)) : undefined;

  return (
    <div className="composer column">
      {expert && suggestions && (
        <div className="suggestions">
          {suggestions.map((message) => (
            <ActionButton key={message} isBusy={send.isBusy} onClick={() => send.run(expert.name, message)}>
              {message}
            </ActionButton>
          ))}
        </div>
      )}
      {stop && <Feedback on={stop} failure="The run was not stopped" />}
      {!isUnanswered && <Feedback on={send} failure="The message was not sent" />}
      {hasCode(addNote.error, "unreachable") ? (
        <Notice tone="bad" title="Belay has not confirmed this note">
          It may or may not have arrived. Look for it above before you add it again.
        </Notice>
      ) : (
        <Feedback on={addNote} failure="The note was not added" />
      )}
      {inDoubt && <Unconfirmed chat={inDoubt} isInBox={inDoubt === repeat} />}
      <FileChips draft={attached} onRemoved={() => box.current?.focus()} />
      <form onSubmit={submit} className={attached.isDragging ? "drop-target" : undefined}>
        <textarea
          ref={box}
          rows={1}
          aria-label="Message"
          placeholder={attached.isDragging ? "Drop files to attach them" : expert && `Ask ${expert.title}…`}
          value={text}
          onChange={(event) => setText(event.target.value)}
          onKeyDown={onKeyDown}
          onPaste={attached.onPaste}
        />
        {expert && <AttachButton onChosen={attached.add} />}
        {expert && threadId && (
          <IconButton
            icon={addNote.isBusy ? "spinner" : "note"}
            label="Add as a note, which starts no run"
            disabled={!text.trim() || hasFiles}
            onClick={() => addNote.run(threadId)}
          />
        )}
        {stop && (
          <ActionButton key={stop.runId} icon="stop" isBusy={stop.isBusy} onClick={stop.run}>
            Stop
          </ActionButton>
        )}
        <button type="submit" className="primary" aria-label="Send" disabled={!expert || !canSend || send.isBusy}>
          <Icon name={send.isBusy ? "spinner" : "up"} />
        </button>
      </form>
      <small>{hint ?? (hasKeyboard() && "Enter sends. Shift+Enter makes a new line.")}</small>
    </div>
  );
}

function Unconfirmed({ chat, isInBox }: { chat: Chat; isInBox: boolean }): ReactNode {
  return (
    <Notice tone="bad" title="Belay has not confirmed this message">
      {isInBox
        ? "The message may or may not have arrived. It is safe to send it again as it is: that starts no second run."
        : `“${abridge(chat.message, 80)}” to ${chat.expert} may or may not have arrived. Other text or files, or another expert, starts a new run.`}
    </Notice>
  );
}
