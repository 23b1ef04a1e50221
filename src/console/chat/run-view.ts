import type { Progress, Reply, RunError, RunEvent, RunStatus, ToolCallReport } from "../../core/events.ts";
import type { Gap } from "../../core/gap.ts";
import type { StoredMessage } from "../../core/message.ts";
import type { Usage } from "../../core/usage.ts";

/** What is known of a call so far. It has an `outcome` once it has ended. */
export interface CallView extends Partial<ToolCallReport> {
  id: string;
  name: string;
  malformed?: string;
  startedAt?: string;
  progress?: Progress;
  /** What the model was told. */
  text?: string;
  /** Set if `text` is only the start of the result. */
  truncated?: true;
}

type TextRole = "user" | "assistant" | "system";

/** One thing that a run said or did. `owner` is the call or sub-agent that it is inside of, and empty at the top. */
export type Step = { id: string; owner: string } & (
  | { kind: "text"; role: TextRole; text: string; time: string; unfinished?: "stopped" | "cut off" }
  | { kind: "call" }
  | { kind: "agent"; name: string }
  | { kind: "custom"; name: string; data: unknown }
  | { kind: "recovered" }
);

/** A run as the page shows it, folded from its events. Its maps are in order of arrival. */
export interface RunView {
  /** The `seq` of the last logged event. */
  seq: number;
  expert?: string;
  status?: RunStatus;
  steps: Map<string, Step>;
  calls: Map<string, CallView>;
  /** The text that is being written, by branch. */
  partials: Map<string, { owner: string; text: string }>;
  /** The expert's latest text that is in no message yet. It outlasts a `text.reset`, to be shown if the run fails. */
  unlogged?: string;
  messageIds: Set<string>;
  output?: unknown;
  answers?: Reply["answers"];
  gaps: Gap[];
  error?: RunError;
  usage?: Usage;
}

export function emptyView(): RunView {
  return { seq: 0, steps: new Map(), calls: new Map(), partials: new Map(), messageIds: new Set(), gaps: [] };
}

/** Builds a view from a run's stored messages, to show until its events have arrived. */
export function viewOfMessages(messages: readonly StoredMessage[]): RunView {
  const view = emptyView();
  for (const message of messages) addMessage(view, message, "");
  return view;
}

/** Applies `events` to a copy of `before`, and skips those that it has already. */
export function fold(before: RunView, events: readonly RunEvent[]): RunView {
  const { steps, calls, partials, messageIds } = before;
  const view = {
    ...before,
    steps: new Map(steps),
    calls: new Map(calls),
    partials: new Map(partials),
    messageIds: new Set(messageIds),
  };
  for (const event of events) {
    if (event.seq !== undefined && event.seq <= view.seq) continue;
    view.seq = event.seq ?? view.seq;
    apply(view, event, ownerOf(view, event.branch));
  }
  return view;
}

function apply(view: RunView, event: RunEvent, owner: string): void {
  const id = `event ${event.seq}`;
  switch (event.type) {
    case "run.started":
      view.expert = event.expert;
      view.status = "running";
      view.partials.clear();
      if (event.reason === "recover") view.steps.set(id, { kind: "recovered", id, owner });
      break;
    case "text.delta":
      view.partials.set(event.branch, { owner, text: (view.partials.get(event.branch)?.text ?? "") + event.text });
      // Provisional text is not kept, because middleware may fail the run in order to withhold it.
      if (!owner) view.unlogged = event.provisional ? undefined : view.partials.get(event.branch)?.text;
      break;
    case "text.reset":
      view.partials.delete(event.branch);
      break;
    case "message":
      view.partials.delete(event.branch);
      if (!owner) view.unlogged = undefined;
      addMessage(view, event.message, owner);
      break;
    case "tool.started":
      updateCall(view, owner, { ...event, id: event.callId, startedAt: event.time });
      break;
    case "tool.progress":
      amendCall(view, event.callId, { progress: event });
      break;
    case "tool.finished":
      updateCall(view, owner, { ...event, id: event.callId });
      break;
    case "custom":
      view.steps.set(id, { kind: "custom", id, owner, name: event.name, data: event.data });
      break;
    case "run.finished":
      view.status = event.status;
      view.gaps = event.gaps;
      view.error = event.error;
      view.usage = event.usage;
      view.output = event.output;
      view.answers = event.answers;
      if (event.status === "failed" && view.unlogged) {
        const cutOff = { role: "assistant", text: view.unlogged, time: event.time, unfinished: "cut off" } as const;
        view.steps.set(id, { kind: "text", id, owner, ...cutOff });
      }
      view.partials.clear();
      break;
  }
}

/** A nested graph's message comes twice: on its own branch, and again when it is handed up. */
function addMessage(view: RunView, message: StoredMessage, owner: string): void {
  const { id, content: text, createdAt: time } = message;
  if (view.messageIds.has(id)) return;
  view.messageIds.add(id);
  if (message.role === "tool") {
    const { toolCallId, outcome, cause, truncated } = message;
    amendCall(view, toolCallId, { outcome, cause, text, truncated });
    return;
  }
  const unfinished = message.role === "assistant" && message.stopped ? "stopped" : undefined;
  if (text) view.steps.set(id, { kind: "text", id, owner, role: message.role, text, time, unfinished });
  if (message.role === "assistant") for (const call of message.toolCalls ?? []) updateCall(view, owner, call);
}

function updateCall(view: RunView, owner: string, call: CallView): void {
  const { id } = call;
  if (!view.steps.has(id)) view.steps.set(id, { kind: "call", id, owner });
  view.calls.set(id, { ...view.calls.get(id), ...call });
}

function amendCall(view: RunView, id: string, change: Partial<CallView>): void {
  const call = view.calls.get(id);
  if (call) view.calls.set(id, { ...call, ...change });
}

/** A sub-agent that a call began has the call's id at the end of its name. Any other gets a step of its own. */
function ownerOf(view: RunView, branch: string): string {
  const [, parent, name] = /^(.*)\/@([^/]*)/s.exec(branch) ?? [];
  if (parent === undefined || name === undefined) return "";
  const callId = name.slice(name.lastIndexOf(".") + 1);
  if (view.calls.has(callId)) return callId;
  const id = `${parent}/@${name}`;
  if (!view.steps.has(id)) view.steps.set(id, { kind: "agent", id, owner: ownerOf(view, parent), name });
  return id;
}
