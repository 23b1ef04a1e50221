import { type Gap, isOutage } from "../core/gap.ts";
import { openCalls } from "../core/message.ts";
import * as ports from "../core/ports.ts";
import type { RequestJournal } from "../core/requests.ts";
import { toolMessages } from "../core/results.ts";
import type { AnyState } from "../core/state.ts";
import { retry } from "../util/retry.ts";
import { callJournalOf } from "./call-journal.ts";
import { abandon } from "./ending.ts";
import { callGaps } from "./reply.ts";
import type { Branch } from "./run-record.ts";
import type { Frame, Providers } from "./task-context.ts";
import { TASK, TaskContext } from "./task-context.ts";
import { resultsOf } from "./transcript.ts";
import { callsWithin, writesAmong } from "./unfinished.ts";

function provide<T>(
  port: ports.Port<T>,
  make: (task: TaskContext) => T | undefined,
): [ports.Port<unknown>, typeof make] {
  return [port, make];
}

const PROVIDERS: Providers = new Map<ports.Port<unknown>, (task: TaskContext) => unknown>([
  provide(TASK, (task) => task),
  provide(ports.CALLS, callJournalOf),
  provide(ports.RESULTS, resultReaderOf),
  provide(ports.ATTACHMENTS, attachmentReaderOf),
  provide(ports.MODEL_CALLS, modelJournalOf),
  provide(ports.REQUESTS, requestJournalOf),
  provide(ports.GRAPHS, positionOf),
  provide(ports.MEMORY, ({ frame }) => frame.services.memory),
  provide(ports.BUDGETS, ({ frame }) => frame.services.budgets),
  provide(ports.SPEND, (task) => async () => (await import("./spend-journal.ts")).spendJournalOf(task)),
  provide(ports.CREDENTIAL, (task) => () => task.frame.execution.setup.callerToken),
  provide(ports.GAPS, (task) => () => gapsOf(task)),
  provide(ports.MIDDLEWARE, ({ frame }) => frame.middleware),
  provide(ports.EXTRA_TOOLS, ({ frame }) => frame.extraTools),
]);

/** Makes a `TaskContext` that carries every port. */
export function taskContext(frame: Frame, path: string, state: Readonly<AnyState>): TaskContext {
  return new TaskContext(frame, path, state, PROVIDERS);
}

function gapsOf({ outages, frame: { execution } }: TaskContext): Gap[] {
  const others = execution.gaps.filter((gap) => !isOutage(gap));
  return [...outages, ...others, ...callGaps(execution.run, { withCauses: false })];
}

function resultReaderOf(task: TaskContext): ports.ResultReader {
  const { run, thread } = task.frame.execution;
  const { history } = thread.state;
  return {
    hasCutResults: () => history.hasCutResults || run.cut.size > 0,
    async read(callId, large) {
      const seq = run.results.get(callId)?.seq ?? history.results.get(callId);
      const [entry] = seq ? await thread.log.read(thread.key, { after: seq - 1, limit: 1, large }) : [];
      return entry?.type === "tool.finished" ? entry : undefined;
    },
  };
}

function attachmentReaderOf(task: TaskContext): ports.AttachmentReader {
  const { thread, environment } = task.frame.execution;
  const { attachments, history } = thread.state;
  const withRetries = <T>(read: () => Promise<T>): Promise<T> => retry(read, environment.storeRetries.policy());
  return {
    text(id) {
      const { text, large } = attachments.get(id) ?? {};
      return text === undefined ? undefined : { start: text, chars: large?.text ?? text.length };
    },
    async wholeText(id) {
      const entry = attachments.get(id);
      return entry && (await withRetries(() => thread.readWhole(entry, "text"))).text;
    },
    image: (id) => history.images.of(id)?.[0],
    loadImages: () => withRetries(() => history.images.load((entry) => thread.readWhole(entry, "images"))),
  };
}

function modelJournalOf(task: TaskContext): ports.ModelJournal {
  const { execution } = task.frame;
  return {
    withResults(messages) {
      const open = openCalls(messages);
      return open.length > 0 ? [...messages, ...toolMessages(resultsOf(open, execution.run, "skipped"))] : messages;
    },
    stream: (event) => task.publish(event),
    logUsage: (model, usage) => execution.logLater(task.entryOf({ type: "model.finished", model, usage })),
  };
}

function requestJournalOf(task: TaskContext): RequestJournal {
  const { run, thread } = task.frame.execution;
  const { addenda, summaries, offeredTools, writes } = thread.state.requests;
  return {
    addenda,
    summaries,
    offeredTools,
    writes() {
      let branch: Branch | undefined = task.frame.branch;
      while (branch?.origin && !branch.origin.callId) branch = run.branches.get(branch.origin.parent);
      const subAgentCall = branch?.origin?.callId;
      const ids = subAgentCall ? callsWithin(subAgentCall, run).map(({ callId }) => callId) : [...writes.keys()];
      return ids.flatMap((id) => writes.get(id)?.write ?? []);
    },
    record: (fact) => task.record(fact),
    logSetup(setup) {
      const fact = thread.state.requests.unlogged(setup);
      if (fact) task.frame.execution.logLater(task.entryOf(fact));
    },
  };
}

function positionOf(task: TaskContext): ports.GraphPosition {
  const { execution, services, branch, hasNode } = task.frame;
  return {
    experts: services.experts,
    subAgentDepth: branch.subAgentDepth,
    hasNode,
    async abandonSubAgent() {
      const { run } = execution;
      const { callId = "" } = task;
      await task.write(() => abandon(callId, task.pending, run));
      const below = callsWithin(callId, run);
      const hasUnknownOutcome = below.some((call) => run.results.get(call.callId)?.outcome === "unknown");
      return { writes: writesAmong(below), hasUnknownOutcome };
    },
  };
}
