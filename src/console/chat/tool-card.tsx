import { type ReactNode, useState } from "react";
import useSWRImmutable from "swr/immutable";
import type { Answer } from "../../core/events.ts";
import type { Outcome } from "../../core/message.ts";
import { decodeJson, encodeJson } from "../../util/json-text.ts";
import { client } from "../api/client.ts";
import { asObject } from "../questions/shape.ts";
import { Feedback } from "../ui/action.tsx";
import { Payload } from "../ui/code.tsx";
import { briefArguments, counted, formatDuration } from "../ui/format.ts";
import { MAY_HAVE_RUN } from "../ui/gaps.tsx";
import { Icon, type IconName } from "../ui/icon.tsx";
import { Badge, type Tone, useNow } from "../ui/parts.tsx";
import { RangeChart } from "./range-chart.tsx";
import { readRange } from "./range-data.ts";
import type { CallView } from "./run-view.ts";

const STATES: Record<Outcome | "waiting" | "running", [Tone, IconName]> = {
  running: ["plain", "spinner"],
  waiting: ["warn", "pause"],
  ok: ["good", "check"],
  error: ["bad", "cross"],
  invalid: ["bad", "cross"],
  unavailable: ["bad", "cross"],
  unknown: ["warn", "alert"],
  denied: ["plain", "void"],
  cancelled: ["plain", "void"],
};

interface ToolCardProps {
  runId: string;
  call: CallView;
  isPaused: boolean;
  /** How its approval was settled, if it needed one. */
  decision?: Answer;
  /** What a sub-agent did inside the call. */
  children: ReactNode;
}

export function ToolCard({ runId, call, isPaused, decision, children }: ToolCardProps): ReactNode {
  const [isOpen, setOpen] = useState(false);
  const state = call.outcome ?? (isPaused ? "waiting" : "running");
  const [tone, icon] = STATES[state];
  const { attempts = 0, durationMs, startedAt, progress } = call;
  const range = readRange(call.data);
  return (
    <div className={`tool card ${tone}`}>
      <details onToggle={(event) => setOpen(event.currentTarget.open)}>
        <summary>
          <Icon name={icon} />
          <code>
            <b>{call.name}</b> <span className="muted">{briefArguments(call.arguments)}</span>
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
          <div className="tool-body" tabIndex={-1}>
            {call.cause && <p className="verbatim">{call.cause}</p>}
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
      {range && <RangeChart range={range} />}
      {decision?.by && (
        <p className="tool-note muted">
          {asObject(decision.answer).approved !== true
            ? `Denied by ${decision.by}`
            : `Approved by ${(decision.approvedBy ?? [decision.by]).join(", ")}`}
        </p>
      )}
      {state === "unknown" && <p className="tool-note">{MAY_HAVE_RUN}</p>}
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

/** A result's text and its data. Either may say what the other does not, so both are shown unless they are the same. */
function Result({ runId, call }: { runId: string; call: CallView }): ReactNode {
  const [isWanted, setWanted] = useState(false);
  // Events carry a result's data. Its text comes only in a message to the model, which may be cut, or never be sent.
  const lacksText = call.outcome !== undefined && (call.text === undefined || call.truncated);
  const key = (call.dataOmitted ? isWanted : lacksText) ? ["tool call", runId, call.id] : null;
  const whole = useSWRImmutable(key, () => client.runs.toolCall(runId, call.id), { refreshInterval: 0 });
  const { text, data = text } = whole.data ?? call;
  const isPartial = call.dataOmitted && !whole.data;
  return (
    <>
      {text !== undefined && (isPartial || !saysTheSame(text, data)) && <Payload title="Text" value={text} />}
      {isPartial ? (
        <button type="button" aria-busy={whole.isLoading} onClick={() => setWanted(true)}>
          Load the result (over 64 KB)
        </button>
      ) : (
        data !== undefined && <Payload title={call.cause ? "What the model was told" : "Result"} value={data} />
      )}
      <Feedback on={{ isBusy: whole.isLoading, error: whole.error }} failure="The whole result was not loaded" />
    </>
  );
}

function saysTheSame(text: string, data: unknown): boolean {
  try {
    return text === data || encodeJson(decodeJson(text)) === encodeJson(data);
  } catch {
    return false;
  }
}
