import type { CallJournal, OpenCall } from "../core/calls.ts";
import { Stopped } from "../core/context.ts";
import { BelayError } from "../core/errors.ts";
import { intentOf, lastText, messagesOf, type ToolCall } from "../core/message.ts";
import { PORTS } from "../core/ports.ts";
import { hideSecrets } from "../core/secrets.ts";
import type { ToolContext } from "../core/tool.ts";
import { isOwnId } from "../util/ids.ts";
import { encodeJson } from "../util/json-text.ts";
import { answeredBy, type RunRecord } from "./run-record.ts";
import type { TaskContext } from "./task-context.ts";

const NOT_LOGGED =
  "the tools node was given a model's calls before they were logged, so a crash or a pause could send them twice: " +
  "ask the model in a node of its own, or inside ctx.once";

const TWO_TASKS = "two tasks ran the same tool call; use one tools node, which runs calls side by side";

/** The `CallJournal` of one task, which reads the run's record and writes to its log. */
export function callJournalOf(task: TaskContext): CallJournal {
  const { run, claims } = task.frame.execution;
  return {
    identify(call) {
      if (isLogged(call, task)) return call;
      // A model could ask for other calls when this node is entered again, so its calls must be logged first.
      if (isOwnId("call", call.id)) throw new BelayError("invalid_graph", NOT_LOGGED);
      return { ...call, id: earlierIdOf(call, task) ?? call.id };
    },
    sent: (callId) => run.sent.get(callId),
    hasTaskOn: (server) =>
      [...run.sent.values()].some((call) => call.server === server && call.taskId && !run.results.has(call.callId)),
    resumesCallOn: (server) =>
      [...run.openCalls].some(([id, seq]) => seq < run.lease && !run.results.has(id) && mayBeFor(server, id, run)),
    async resultOf(callId, finish) {
      if (!run.results.has(callId)) {
        // If two tasks handled one call, each could send it.
        const claim = claims.get(callId) ?? { task: task.path, isRunning: false };
        if (claim.task !== task.path || claim.isRunning) throw new BelayError("invalid_graph", TWO_TASKS);
        claims.set(callId, { ...claim, isRunning: true });
        const context = task.forCall(callId);
        await finish(openCall(callId, context), toolContext(callId, context)).finally(() => claims.set(callId, claim));
      }
      const result = run.result(callId);
      if (!result) throw new Stopped();
      return result;
    },
  };
}

/** The log has a call's server once it was sent or put up for approval. Its name cannot tell, since tools get other names. */
function mayBeFor(server: string, callId: string, { sent, questions }: RunRecord): boolean {
  const logged =
    sent.get(callId) ??
    [...questions.values()].find(({ interrupt }) => interrupt.toolCall?.id === callId)?.interrupt.toolCall;
  return !logged || logged.server === server;
}

/** Whether the call comes from the log: as a message, as part of the state, or from `once`. */
function isLogged({ id }: ToolCall, { frame, ctx }: TaskContext): boolean {
  const { asked, once } = frame.execution.run;
  return asked.has(id) || encodeJson([ctx.state, ...once.values()]).includes(encodeJson(id));
}

/** Finds the id under which this step sent the same write before a pause or a crash. Each id is given out once. */
function earlierIdOf(call: ToolCall, { frame: { execution, branch }, path }: TaskContext): string | undefined {
  const { run, claims } = execution;
  if (run.sent.has(call.id)) return undefined;
  const earlier = [...run.sent.values()].find(
    (sent) =>
      sent.branch === branch.id &&
      sent.seq > branch.checkpointAt &&
      !(sent.safe || run.asked.has(sent.callId) || claims.has(sent.callId)) &&
      intentOf(sent) === intentOf(call),
  );
  if (earlier) claims.set(earlier.callId, { task: path, isRunning: false });
  return earlier?.callId;
}

function toolContext(callId: string, context: TaskContext): ToolContext {
  return {
    ...context.ctx,
    callId,
    resumed: context.frame.execution.run.sent.get(callId)?.asked ?? false,
    progress: ({ progress, total, message }) =>
      context.publish({ type: "tool.progress", callId, progress, total, message: hideSecrets(message) }),
    recordTask: (taskId) => context.record({ type: "tool.task", callId, taskId }),
    hasResult: () => context.frame.execution.run.results.has(callId),
  };
}

function openCall(callId: string, context: TaskContext): OpenCall {
  const { run, thread, input, setup } = context.frame.execution;
  return {
    triggerPolicy: thread.state.trigger === undefined ? undefined : (setup.triggerPolicy ?? {}),
    sent: () => run.sent.get(callId),
    updates: context.updates,
    repeatsUnknown: (call) => thread.state.repeatsUnknown(call),
    ask: (key, question, about) => context.ask(key, question, about),
    asked(key) {
      const question = run.questions.get(context.path + key);
      return question && { ...question.interrupt, answeredBy: answeredBy(question) };
    },
    background() {
      const { messageId } = run.asked.get(callId) ?? {};
      const said = messagesOf(context.ctx.state).findLast(({ id }) => id === messageId);
      return { request: lastText(input.messages ?? [], "user"), explanation: messageId && said?.content };
    },
    isWaiting: () => context.pending.length > 0,
    recordIntent(intent) {
      context.throwIfStopping();
      // Middleware may send one tool after another under the same call, and the log must know of the latest.
      const sent = run.sent.get(callId);
      const isKnown = sent?.name === intent.name && sent.safe === intent.safe;
      return context.record(isKnown ? { type: "tool.continued", callId } : { type: "tool.started", callId, ...intent });
    },
    recordNotRun: () => context.record({ type: "tool.held", callId, why: "not_run" }),
    recordResult: (result) => context.record({ type: "tool.finished", callId, ...result }),
    attempt: (signal, work) =>
      context.attempt(signal, (attempt) => {
        const { update, emit, interrupt, once } = attempt.ctx;
        const own = { signal, update, emit, interrupt, once, [PORTS]: attempt.ports };
        return work(own);
      }),
  };
}
