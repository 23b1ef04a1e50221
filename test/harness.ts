import {
  list,
  type Message,
  type Model,
  makeReasonerNode,
  makeResilientToolsNode,
  type RunEvent,
  START,
  StateGraph,
  type ToolSource,
  toolsCondition,
} from "belay";
import { type ScriptedModel, scriptedModel } from "belay/testing";
import { expect } from "vitest";
import type { LogEntry, ThreadLog } from "../src/core/log.ts";
import type { CompileOptions } from "../src/graph/state-graph.ts";
import { MemoryLog } from "../src/runs/memory-log.ts";
import type { Refresh } from "../src/tools/send.ts";

export const say = (content: string) => ({ messages: [{ role: "user", content }] satisfies Message[] });

export const calls = (...names: (string | [string, Record<string, unknown> | string])[]) => ({
  calls: names.map((each) => (typeof each === "string" ? { name: each } : { name: each[0], arguments: each[1] })),
});

/** The reasoner and tools loop. */
export function loop(
  model: Model,
  tools: ToolSource,
  { refresh, ...options }: CompileOptions<"reasoner" | "tools"> & { refresh?: Refresh } = {},
) {
  return new StateGraph({ messages: list<Message>() })
    .addNode("reasoner", makeReasonerNode({ model, tools }))
    .addNode("tools", makeResilientToolsNode({ getTools: tools, refresh }))
    .addEdge(START, "reasoner")
    .addConditionalEdges("reasoner", toolsCondition)
    .addEdge("tools", "reasoner")
    .compile(options);
}

type Step = { name: string; arguments?: Record<string, unknown> | string }[];

/** A user's message that makes `planningModel` ask for these calls, step by step. */
export const plan = (...steps: Step[]) => JSON.stringify(steps);

/** Follows the plan in the last user message, by the transcript alone, then answers with the results that it saw. */
export function planningModel(): ScriptedModel {
  return scriptedModel(({ messages }) => {
    const turn = messages.slice(messages.findLastIndex(({ role }) => role === "user"));
    const steps: Step[] = turn[0]?.content.startsWith("[") ? JSON.parse(turn[0].content.split("\n")[0]) : [];
    const step = steps[turn.filter(({ role }) => role === "assistant").length];
    return step
      ? { calls: step }
      : `saw: ${turn.flatMap((each) => (each.role === "tool" ? [each.content] : [])).join(" | ")}`;
  });
}

export function gate<T = void>() {
  let open!: (value: T) => void;
  const opened = new Promise<T>((resolve) => {
    open = resolve;
  });
  return { open, opened };
}

export const never = () => new Promise<never>(() => {});

export const hangAfter = (first: () => void) => () => {
  first();
  return never();
};

export async function collect(events: AsyncIterable<RunEvent>) {
  const all: RunEvent[] = [];
  for await (const event of events) all.push(event);
  return all;
}

/** A log that outlives the processes that write to it. */
export class Disk {
  readonly log = new MemoryLog();

  /** One process's view. `intercept` stands in for each append; if it never settles, that process has died. */
  mount(intercept = (save: () => Promise<void>, _entries: readonly LogEntry[]) => save()): ThreadLog {
    return {
      append: (thread, entries) => intercept(() => this.log.append(thread, entries), entries),
      read: (thread, query) => this.log.read(thread, query),
    };
  }

  /** A process that dies just after it has saved an entry that `isFatal` picks. */
  mountUntil(isFatal: (entries: readonly LogEntry[]) => boolean) {
    const death = gate();
    let isDead = false;
    const store = this.mount(async (save, entries) => {
      if (isDead) return never();
      isDead = isFatal(entries);
      await save();
      if (!isDead) return;
      death.open();
      return never();
    });
    return { store, died: death.opened };
  }

  entries(threadId = "t") {
    return this.log.read({ tenant: "local", threadId });
  }
}

/** On every branch each call has exactly one result before anything else is said, and no run is left open. */
export function expectWhole(entries: readonly LogEntry[]) {
  const open = new Map<string, string[]>();
  const asked = new Set<string>();
  for (const entry of entries) {
    if (entry.type !== "message") continue;
    const { message, branch } = entry;
    const waiting = open.get(branch) ?? [];
    if (message.role === "tool") {
      expect(waiting, `a result on ${branch} has no open call`).toContain(message.toolCallId);
      open.set(
        branch,
        waiting.filter((id) => id !== message.toolCallId),
      );
      continue;
    }
    expect(waiting, `calls dangle on ${branch}`).toEqual([]);
    const ids = (message.role === "assistant" && message.toolCalls?.map(({ id }) => id)) || [];
    open.set(branch, ids);
    for (const id of ids) asked.add(id);
  }
  expect([...open.values()].flat()).toEqual([]);
  const finished = entries.flatMap((entry) => (entry.type === "tool.finished" ? [entry.callId] : []));
  expect(finished.toSorted()).toEqual([...asked].sort());
  const ended = entries.flatMap((entry) =>
    entry.type === "run.finished" && entry.status !== "interrupted" ? [entry.runId] : [],
  );
  expect(ended.toSorted()).toEqual(
    entries.flatMap((entry) => (entry.type === "run.accepted" ? [entry.runId] : [])).sort(),
  );
}
