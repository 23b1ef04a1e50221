import type { Identity } from "../core/context.ts";
import type { Gap } from "../core/gap.ts";
import type { Message } from "../core/message.ts";
import type { OfferedTool } from "../core/requests.ts";
import type { JsonObject } from "../util/json.ts";
import type { EventOf, RecordedResult, Recording } from "./format.ts";

/** What a replay plays. It comes from a recording, or from a case with made-up results. */
export interface Script {
  tenant: string;
  /** The trigger that began the thread. */
  trigger?: string;
  /** Patterns of the tools whose calls may get the result of the most similar recorded call. */
  matchLoosely?: readonly string[];
  /** In the order in which they joined the thread. */
  turns: (ScriptedRun | EventOf<"note">)[];
}

export interface ScriptedRun extends Omit<Identity, "tenant"> {
  type: "run";
  expert: string;
  trigger?: string;
  context?: JsonObject;
  messages: Message[];
  /** The tools that its experts had, by name. */
  tools: Map<string, OfferedTool>;
  gaps: Gap[];
  calls: ScriptedCall[];
  /** The questions that were not approvals. */
  questions: ScriptedQuestion[];
}

export interface ScriptedQuestion {
  text: string;
  /** It is empty if the question was never answered. */
  answers: { answer: unknown; by: string }[];
}

export interface ScriptedCall {
  id: string;
  name: string;
  /** Without these it answers a call with any arguments. */
  arguments?: JsonObject;
  result?: Omit<RecordedResult, "attempts" | "durationMs">;
  approval?: ScriptedQuestion;
  /** It never happened, so it says nothing of whether the call needs approval. */
  isMadeUp?: boolean;
  /** It answers any number of calls. */
  repeats?: boolean;
}

/** Who answers in a replay where no recorded person did. */
export const REPLAY_USER = "replay";

export function scriptOf({ thread, events }: Recording): Script {
  const turns = new Set<Script["turns"][number]>();
  const open = new Map<string, ScriptedRun>();
  const calls = new Map<string, ScriptedCall>();
  const questions = new Map<string, ScriptedQuestion>();
  const toolsByExpert = new Map<string, readonly OfferedTool[]>();

  /** A call takes its place when the model asks for it, since the results of a step come in any order. */
  const noteCall = (run: ScriptedRun, call: ScriptedCall): void => {
    const known = calls.get(call.id);
    if (known) return void Object.assign(known, call);
    calls.set(call.id, call);
    run.calls.push(call);
  };
  const offer = (run: ScriptedRun, tools: readonly OfferedTool[] = []): void => {
    for (const tool of tools) run.tools.set(tool.name, tool);
  };

  for (const event of events) {
    if (event.type === "note") turns.add(event);
    if (event.type === "request") {
      const { expert, user, roles, trigger, context, messages } = event;
      const request = { expert, user, roles, trigger, context, messages: [...messages] };
      open.set(event.runId, { type: "run", ...request, tools: new Map(), gaps: [], calls: [], questions: [] });
    }
    const run = "runId" in event && open.get(event.runId);
    if (!run) continue;
    switch (event.type) {
      case "addition": {
        const last = run.messages.pop();
        if (last) run.messages.push({ ...last, content: last.content + event.text });
        break;
      }
      case "start":
        turns.add(run);
        for (const tools of toolsByExpert.values()) offer(run, tools);
        break;
      case "setup":
        if (event.tools) toolsByExpert.set(event.expert, event.tools);
        // The tools that the run began with count only if it went on to use them.
        if (run.calls.length === 0) run.tools.clear();
        for (const tools of toolsByExpert.values()) offer(run, tools);
        break;
      case "message":
        for (const call of event.toolCalls ?? []) noteCall(run, { ...call });
        break;
      case "call": {
        const { id, name, server, result } = event;
        // A call that was denied is logged as the model wrote it, but is looked up as its approval showed it.
        const shown = calls.get(id)?.approval && calls.get(id)?.arguments;
        noteCall(run, { id, name, arguments: shown ?? event.arguments, result });
        if (server !== undefined && !run.tools.has(name)) offer(run, [toolKnownByCall(event)]);
        break;
      }
      case "question": {
        const question = { text: event.text, answers: [] };
        questions.set(event.id, question);
        if (event.toolCall) noteCall(run, { ...event.toolCall, approval: question });
        else run.questions.push(question);
        break;
      }
      case "answer":
        if (event.by !== null || event.expired)
          questions.get(event.questionId)?.answers.push({ answer: event.answer, by: event.by ?? REPLAY_USER });
        break;
      case "gap":
        run.gaps.push(event.gap);
        break;
      case "end":
        open.delete(event.runId);
        break;
    }
  }
  // A run that was still queued comes last. One that was cancelled in the queue never joined the thread.
  for (const run of open.values()) {
    if (!turns.has(run)) for (const tools of toolsByExpert.values()) offer(run, tools);
    turns.add(run);
  }
  return { tenant: thread.tenant, trigger: thread.trigger, turns: [...turns] };
}

/** The first release logged no tools, so its threads show only those that were called. */
function toolKnownByCall({ name, server, writeId, approvedBy, result }: EventOf<"call">): OfferedTool {
  const wasAsked = approvedBy !== undefined || result?.outcome === "denied";
  const readOnly = writeId === undefined && !wasAsked;
  const approval = wasAsked ? "always" : "never";
  return { name, server, description: name, parameters: { type: "object" }, readOnly, approval };
}
