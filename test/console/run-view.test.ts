import { agentTool, defineTool, list, START, StateGraph } from "belay";
import { scriptedModel } from "belay/testing";
import { describe, expect, it } from "vitest";
import { emptyView, fold, viewOfMessages } from "../../src/console/chat/run-view.ts";
import { expertWith, startService } from "../service.ts";

const lookup = defineTool({ name: "lookup", description: "Looks.", readOnly: true, run: () => ({ free: 3 }) });

async function runOf(...experts) {
  const service = await startService({ experts });
  const { events } = await service.chat("Go", { stream: true, threadId: "t" });
  return { service, events, view: fold(emptyView(), events) };
}

const outline = (view, owner = "") =>
  [...view.steps.values()]
    .filter((step) => step.owner === owner)
    .map((step) => step.text ?? view.calls.get(step.id)?.name ?? step.kind);

const looking = () =>
  expertWith({
    tools: [lookup],
    model: scriptedModel([{ text: "Looking.", calls: [{ name: "lookup" }] }, "All well."]),
  });

describe("a run's view", () => {
  it("has the run's words and calls in order, as its stored messages do", async () => {
    const { service, view } = await runOf(looking());
    expect(outline(view)).toEqual(["Go", "Looking.", "lookup", "All well."]);
    expect([...view.calls.values()]).toMatchObject([{ outcome: "ok", attempts: 1, data: { free: 3 } }]);
    expect(view).toMatchObject({ status: "completed", expert: "probe", partials: new Map() });
    const { messages } = (await service.get("/threads/t/messages")).body;
    expect(outline(viewOfMessages(messages))).toEqual(outline(view));
  });

  it("passes over logged events that it has, and leaves the view before as it was", async () => {
    const { events, view } = await runOf(looking());
    const firstHalf = events.slice(
      0,
      events.findIndex(({ type }) => type === "tool.finished"),
    );
    const half = fold(emptyView(), firstHalf);
    expect(
      fold(
        half,
        events.filter(({ seq }) => seq),
      ),
    ).toEqual(view);
    expect(half).toEqual(fold(emptyView(), firstHalf));
  });

  it("puts a sub-agent's work inside the call that began it", async () => {
    const helper = expertWith({
      name: "helper",
      tools: [lookup],
      model: scriptedModel([{ calls: [{ name: "lookup" }] }, "Inner."]),
    });
    const model = scriptedModel([{ calls: [{ name: "helper", arguments: { message: "Task" } }] }, "Outer."]);
    const { view } = await runOf(expertWith({ tools: [agentTool(helper)], model }));
    expect(outline(view)).toEqual(["Go", "helper", "Outer."]);
    expect(outline(view, [...view.calls.keys()][0])).toEqual(["Task", "lookup", "Inner."]);
  });

  it("shows a nested graph's message once, although it is sent twice", async () => {
    const graphOf = (node) => new StateGraph({ messages: list() }).addNode("a", node).addEdge(START, "a").compile();
    const inner = graphOf(() => ({ messages: [{ role: "assistant", content: "Nested." }] }));
    const { events, view } = await runOf(expertWith({ build: async () => graphOf(inner) }));
    expect(events.filter(({ message }) => message?.content === "Nested.")).toHaveLength(2);
    expect(outline(view)).toEqual(["Go", "Nested."]);
  });

  it("discards unfinished text of one branch on a reset, and of all after a crash", () => {
    const delta = (branch, text) => ({ type: "text.delta", branch, text });
    const written = fold(emptyView(), [delta("main", "a"), delta("main/x", "b"), delta("main/x", "c")]);
    const reset = fold(written, [{ type: "text.reset", branch: "main" }]);
    expect([...reset.partials]).toEqual([["main/x", { owner: "", text: "bc" }]]);
    const recovered = fold(written, [{ type: "run.started", branch: "main", seq: 9, reason: "recover" }]);
    expect([recovered.partials.size, outline(recovered)]).toEqual([0, ["recovered"]]);
  });
});
