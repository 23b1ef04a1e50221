import type { ReactNode } from "react";
import { type Chat, startRun } from "../api/client.ts";
import { refreshAll } from "../api/resources.ts";
import { useHasSignedInFor } from "../servers/sign-in.tsx";
import { ActionButton, Feedback, useAction } from "../ui/action.tsx";
import { Payload } from "../ui/code.tsx";
import { sentence } from "../ui/format.ts";
import { Gaps, gapLines } from "../ui/gaps.tsx";
import { Disclosure, Notice } from "../ui/parts.tsx";
import type { RunView } from "./run-view.ts";

const STOPPED = "This run was stopped before it finished.";

const gapsTitle = ({ status }: RunView): string => (status === "completed" ? "Gaps in this answer" : "Gaps so far");

/** What a reader must know beside the answer. `retry` is the run's message, if it can be sent again. */
export function RunNotes({ view, retry }: { view: RunView; retry?: Chat }): ReactNode {
  const { status, error, gaps } = view;
  const hasSignedIn = useHasSignedInFor(gaps);
  return (
    <>
      {view.output !== undefined && (
        <Disclosure label="Output">
          <Payload title="Data" value={view.output} />
        </Disclosure>
      )}
      <Gaps title={gapsTitle(view)} gaps={gaps} />
      {status === "cancelled" && <Notice tone="plain">{STOPPED}</Notice>}
      {error && (
        <Notice tone="bad" title="This run failed">
          {sentence(error.message)} <code>{error.code}</code>
        </Notice>
      )}
      {(status === "failed" || (status === "completed" && hasSignedIn)) && retry && <Retry view={view} chat={retry} />}
    </>
  );
}

/** The answer with all that `RunNotes` says of it, so that no warning is lost when it is pasted elsewhere. */
export function answerWithNotes(answer: string, view: RunView): string {
  const { status, error, gaps } = view;
  const lines = gapLines(gaps).map(({ name, reason }) => `- ${name ? `\`${name}\` ` : ""}${reason}`);
  return [
    answer,
    lines.length > 0 && `**${gapsTitle(view)}**\n${lines.join("\n")}`,
    status === "cancelled" && STOPPED,
    error && `This run failed (${error.code}). ${sentence(error.message)}`,
  ]
    .filter(Boolean)
    .join("\n\n");
}

function Retry({ view, chat }: { view: RunView; chat: Chat }): ReactNode {
  const retry = useAction(async () => {
    await startRun(chat);
    await refreshAll();
  });
  const sent = [...view.calls.values()].filter(({ startedAt, attempts }) => startedAt || attempts);
  const called = [...new Set(sent.map(({ name }) => name))].join(", ");
  return (
    <>
      <p className="labels">
        <ActionButton icon="refresh" isBusy={retry.isBusy} onClick={retry.run}>
          {view.status === "failed" ? "Retry" : "Ask again"}
        </ActionButton>
        <small>
          Sends the message again, as a new run.
          {called && ` This run had already called ${called}, which the new one may call again.`}
        </small>
      </p>
      <Feedback on={retry} failure="The message was not sent" />
    </>
  );
}
