import { type ReactNode, useState } from "react";
import type { ToolCallReport } from "../../core/events.ts";
import type { Outcome } from "../../core/message.ts";
import { get, path } from "../api/client.ts";
import { Payload } from "../ui/code.tsx";
import { counted, formatDuration, showJson } from "../ui/format.ts";
import { Icon, type IconName } from "../ui/icon.tsx";
import { Badge, Failure, type Tone, useNow } from "../ui/parts.tsx";
import { useAction } from "../ui/use-action.ts";
import type { CallView } from "./run-view.ts";

const STATES: Record<Outcome | "waiting" | "running", { tone: Tone; icon: IconName; meaning?: string }> = {
  running: { tone: "plain", icon: "spinner" },
  waiting: { tone: "warn", icon: "pause" },
  ok: { tone: "good", icon: "check" },
  error: { tone: "bad", icon: "cross", meaning: "The tool reported an error." },
  invalid: {
    tone: "bad",
    icon: "cross",
    meaning: "Not sent: the tool does not exist, or the arguments do not fit it.",
  },
  unavailable: { tone: "bad", icon: "cross", meaning: "The tool could not be reached, or gave no result." },
  unknown: {
    tone: "warn",
    icon: "alert",
    meaning: "This may have taken effect, and was not sent again. Check before you repeat it.",
  },
  denied: { tone: "plain", icon: "void", meaning: "Not sent: it was not approved." },
  cancelled: { tone: "plain", icon: "void", meaning: "The run ended before this call did." },
};

interface ToolCardProps {
  runId: string;
  call: CallView;
  isPaused: boolean;
  /** What a sub-agent did inside the call. */
  children: ReactNode;
}

export function ToolCard({ runId, call, isPaused, children }: ToolCardProps): ReactNode {
  const [isOpen, setOpen] = useState(false);
  const state = call.outcome ?? (isPaused ? "waiting" : "running");
  const { tone, icon, meaning } = STATES[state];
  const { attempts = 0, durationMs, startedAt, progress } = call;
  const brief = Object.entries(call.arguments ?? {}).map(([name, value]) => `${name}=${showJson(value, 0)}`);
  return (
    <div className={`tool card ${tone}`}>
      <details onToggle={(event) => setOpen(event.currentTarget.open)}>
        <summary>
          <Icon name={icon} />
          <code>
            <b>{call.name}</b> <span className="muted">{brief.join(" ").slice(0, 200)}</span>
          </code>
          <small>
            {attempts > 1 && `${counted(attempts, "attempt")} · `}
            {attempts > 0 && durationMs !== undefined && formatDuration(durationMs)}
            {state === "running" && startedAt && <Elapsed since={startedAt} />}
          </small>
          <Badge tone={tone}>{state}</Badge>
          <Icon name="chevron" />
        </summary>
        {isOpen && (
          <div className="tool-body">
            {state !== "unknown" && meaning && <p>{meaning}</p>}
            <Payload title="Arguments" value={call.malformed ?? call.arguments} />
            {children}
            <Result runId={runId} call={call} />
            <small>
              {call.server && `Server ${call.server} · `}
              {call.attempts !== undefined && `${counted(attempts, "attempt")} · `}
              {startedAt && `Sent ${new Date(startedAt).toLocaleString()} · `}
              {call.id}
            </small>
          </div>
        )}
      </details>
      {state === "unknown" && <p className="tool-note">{meaning}</p>}
      {state === "running" && progress && (
        <p className="tool-note muted">
          <progress aria-label="Progress" value={progress.total ? progress.progress : undefined} max={progress.total} />
          {progress.message}
        </p>
      )}
    </div>
  );
}

function Elapsed({ since }: { since: string }): ReactNode {
  const seconds = Math.floor((useNow(1000) - Date.parse(since)) / 1000);
  return seconds > 0 && formatDuration(seconds * 1000);
}

function Result({ runId, call }: { runId: string; call: CallView }): ReactNode {
  const [whole, setWhole] = useState<ToolCallReport>();
  const load = useAction(async () => setWhole(await get(path`/runs/${runId}/tool-calls/${call.id}`)));
  if (call.dataOmitted && !whole) {
    return (
      <>
        <button type="button" disabled={load.isBusy} onClick={() => load.run()}>
          Load the result (over 64 KB)
        </button>
        <Failure title="The result was not loaded" error={load.error} />
      </>
    );
  }
  const { data = call.text } = whole ?? call;
  // Beside data of its own, a failed call's text is what says why it failed.
  const hasOwnText = call.outcome !== "ok" && call.text !== undefined && call.text !== data;
  return (
    <>
      {hasOwnText && <Payload title="What the model was told" value={call.text} />}
      {data !== undefined && <Payload title="Result" value={data} />}
    </>
  );
}
