import {
  agentTool,
  BelayError,
  Command,
  defineTool,
  list,
  type Message,
  type Middleware,
  type Reply,
  Send,
  START,
  StateGraph,
} from "belay";
import fc from "fast-check";
import { describe, expect, it } from "vitest";
import { z } from "zod";
import type { LogEntry, ThreadLog } from "../../src/core/log.ts";
import { Disk, expectWhole, loop, plan, planningModel, say } from "../harness.ts";
import { expertWith } from "../service.ts";

const t = { threadId: "t" };
const FAULTS = ["none", "refused", "lost", "error"] as const;

/** Tools that count their effects, a sub-agent that has them too, and a graph that fans out over two such loops. */
function world(middleware: Middleware[] = []) {
  const effects: string[] = [];
  const refused = new Set<string>();
  const schema = z.object({ key: z.string(), fault: z.enum(FAULTS).default("none") });
  const tool = (name: string, options: object) =>
    defineTool({
      name,
      description: "",
      schema,
      retries: 1,
      ...options,
      async run({ key, fault }, ctx) {
        if (fault === "refused" && !refused.has(ctx.callId)) {
          refused.add(ctx.callId);
          throw new BelayError("tool_not_run", "401", { retryable: true, details: { stale: 1 } });
        }
        effects.push(`${name}:${key}`);
        if (fault === "lost") throw new BelayError("tool_may_have_run", "reset", { retryable: name !== "read" });
        if (fault === "error") throw new Error("no");
        return `${name}:${key}`;
      },
    });
  const tools = [tool("read", { readOnly: true }), tool("write", {}), tool("destroy", { approval: true })];
  const model = planningModel();
  const helper = new (expertWith({ name: "helper", model, tools }))();
  const agent = (store?: ThreadLog) => loop(model, [tools, agentTool(helper)], { store, stepLimit: 6, middleware });
  const fanOut = (store: ThreadLog) =>
    new StateGraph({ messages: list<Message>() })
      .addNode("agent", agent())
      .addConditionalEdges(START, ({ messages }) =>
        `${messages.at(-1)?.content}`.split("\n").map((part) => Send("agent", say(part))),
      )
      .compile({ store });
  return { effects, model, agent, fanOut };
}

function expectPromisesKept(entries: LogEntry[], { effects, model }: ReturnType<typeof world>) {
  expectWhole(entries);
  model.assertDone();
  const writes = effects.filter((effect) => !effect.startsWith("read:"));
  expect(writes).toEqual([...new Set(writes)]);
  const approved = entries.flatMap((entry) => {
    const answer =
      entry.type === "interrupt" &&
      entries.find((each) => each.type === "answer" && each.interruptId === entry.interrupt.id);
    return answer && JSON.stringify(answer).includes('"approved":true')
      ? [`destroy:${entry.interrupt.toolCall?.arguments.key}`]
      : [];
  });
  expect(approved).toEqual(expect.arrayContaining(writes.filter((effect) => effect.startsWith("destroy:"))));
  for (const entry of entries) {
    if (entry.type !== "tool.finished" || !["write", "destroy"].includes(entry.name) || entry.outcome === "unknown")
      continue;
    const didRun = effects.includes(`${entry.name}:${entry.arguments.key}`);
    expect(didRun, `${entry.name} is ${entry.outcome}`).toBe(entry.outcome === "ok" || entry.outcome === "error");
  }
}

const call = (name: string, key: string, fault?: string) => ({ name, arguments: { key, fault } });
const delegate = (message: string) => ({ name: "helper", arguments: { message } });
const approveAll = ({ interrupts }: Reply) =>
  Command({ resume: Object.fromEntries(interrupts.map(({ id }) => [id, { approved: true }])) });

describe("a crash after every single commit", () => {
  const mixed = (p: string) => [
    call("read", `${p}1`),
    call("read", `${p}2`),
    call("write", `${p}3`),
    call("destroy", `${p}4`),
  ];
  it.each([
    ["parallel reads, writes and an approval", "agent", plan(mixed("a"), [call("write", "b", "refused")])],
    [
      "a sub-agent",
      "agent",
      plan([call("write", "a"), delegate(plan(mixed("b"))), delegate(plan([call("write", "c")]))]),
    ],
    [
      "a fan-out",
      "fanOut",
      `${plan(mixed("a"))}\n${plan([call("write", "b")], [delegate(plan([call("destroy", "c")]))])}`,
    ],
  ] as const)("of a run with %s", async (_what, shape, message) => {
    let unknowns = 0;
    for (let commits = 1; ; commits++) {
      const [disk, setting] = [new Disk(), world()];
      const finish = async (store: ThreadLog, input: ReturnType<typeof say> | null) => {
        const graph = setting[shape](store);
        let reply = await graph.invoke(input, t);
        while (reply.status === "interrupted") reply = await graph.invoke(approveAll(reply), t);
        return reply;
      };
      let left = commits;
      const { store, died } = disk.mountUntil(() => --left === 0);
      void finish(store, say(message));
      await died;
      const last = (await disk.entries()).at(-1);
      if (last?.type === "run.finished" && last.status === "completed") {
        expect(commits).toBeGreaterThan(20);
        break;
      }
      const reply = await finish(disk.mount(), null);
      expect(reply).toMatchObject({ status: "completed", answer: expect.stringMatching(/^saw/) });
      expectPromisesKept(await disk.entries(), setting);
      const notOk = reply.toolCalls.filter(({ outcome }) => outcome !== "ok");
      expect(
        notOk.filter(({ name, outcome }) => outcome !== "unknown" || !["write", "destroy"].includes(name)),
      ).toEqual([]);
      unknowns += notOk.length;
    }
    expect(unknowns).toBeGreaterThan(0);
  });
});

describe("random scripts, faults, cancels, crashes and answers", () => {
  const leaf = fc.record({
    name: fc.constantFrom("read", "write", "write", "destroy", "missing"),
    fault: fc.constantFrom("none", "none", ...FAULTS, "bad"),
  });
  const steps = <T>(each: fc.Arbitrary<T>) =>
    fc.array(fc.array(each, { minLength: 1, maxLength: 3 }), { maxLength: 3 });
  const script = steps(fc.oneof({ weight: 4, arbitrary: leaf }, { weight: 1, arbitrary: steps(leaf) }));
  const turn = fc.record({
    scripts: fc.tuple(script, script),
    mishap: fc.constantFrom("none", "cancel", "crash"),
    afterCommits: fc.integer({ min: 1, max: 25 }),
    reactions: fc.array(fc.constantFrom("approve", "deny", "approve one"), { maxLength: 4 }),
  });

  const unruly: Middleware[] = [
    { tool: (_call, _ctx, next) => next().then(() => next()) },
    {
      tool: (_call, ctx, next) =>
        next().then(async (result) => {
          if (result.outcome !== "ok") await ctx.interrupt("seen", "Noted?");
          return result;
        }),
    },
  ];

  it.each(["agent", "fanOut"] as const)("keep the promises in the graph %s", async (shape) => {
    const property = fc.asyncProperty(
      fc.array(turn, { minLength: 1, maxLength: 3 }),
      fc.subarray(unruly),
      async (turns, middleware) => {
        const [disk, setting] = [new Disk(), world(middleware)];
        let keys = 0;
        type Item = { name: string; fault: string } | Item[][];
        const write = (items: Item[][]): string =>
          plan(
            ...items.map((step) =>
              step.map((item) =>
                Array.isArray(item)
                  ? delegate(`${write(item)}${" ".repeat(keys++)}`)
                  : call(item.name, `k${keys++}`, item.fault),
              ),
            ),
          );
        const sent: string[] = [];

        for (const { scripts, mishap, afterCommits, reactions } of turns) {
          const message = (shape === "agent" ? scripts.slice(0, 1) : scripts).map(write).join("\n");
          const stop = new AbortController();
          let left = afterCommits;
          const { store, died } = disk.mountUntil(() => {
            if (--left === 0 && mishap === "cancel") stop.abort();
            return left === 0 && mishap === "crash";
          });
          const graph = setting[shape](store);
          const converse = async () => {
            let reply = await graph.invoke(say(message), { ...t, signal: stop.signal });
            for (const reaction of reactions) {
              if (reply.status !== "interrupted" || stop.signal.aborted) return;
              const asked = reply.interrupts.slice(0, reaction === "approve one" ? 1 : undefined);
              const resume = Object.fromEntries(asked.map(({ id }) => [id, { approved: reaction !== "deny" }]));
              reply = await graph.invoke(Command({ resume }), { ...t, signal: stop.signal });
            }
          };
          const ended = converse().catch((error) => expect(error.code).toBe("step_limit"));
          if ((await Promise.race([ended, died.then(() => "died")])) === "died") {
            await setting[shape](disk.mount())
              .invoke(null, t)
              .catch((error) => expect(["not_found", "step_limit"]).toContain(error.code));
          }
          sent.push(message);
        }
        expect((await setting[shape](disk.mount()).invoke(say("bye"), t)).status).toBe("completed");

        const entries = await disk.entries();
        expectPromisesKept(entries, setting);
        const said = entries.flatMap((entry) =>
          entry.type === "message" && entry.branch === "main" && entry.message.role === "user"
            ? [entry.message.content]
            : [],
        );
        expect(said).toEqual([...sent, "bye"]);
      },
    );
    await fc.assert(property, { seed: 20261225, numRuns: 40 });
  });
});
