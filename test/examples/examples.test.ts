import { cpSync } from "node:fs";
import { resolve } from "node:path";
import { scriptedModel, testMcpServer } from "belay/testing";
import { expect, it, onTestFinished } from "vitest";
import { calls } from "../agents/patterns/team.ts";
import { projectFolder, startService } from "../service.ts";

const INDICES = [
  { index: "orders", health: "red" },
  { index: "logs", health: "yellow" },
  { index: "users", health: "green" },
];

/** A copy of examples/, served with a scripted model and a stand-in for the cluster. */
async function serveExamples(script) {
  const { dir, write } = projectFolder();
  cpSync(resolve(import.meta.dirname, "../../examples"), dir, { recursive: true });
  const cluster = await testMcpServer({
    tools: {
      "os.health": { readOnly: true, run: () => ({ status: "yellow" }) },
      "os.indices": { readOnly: true, run: () => ({ indices: INDICES }) },
    },
  });
  onTestFinished(() => cluster.stop());
  const model = scriptedModel(script);
  const mcpServers = { opensearch: { ...cluster.entry, retries: 0 }, system: { builtin: "system" } };
  const { belay, get } = await startService({ dir, model, mcpServers, env: { PATH: process.env.PATH } });
  expect(belay.problems).toEqual([]);
  // Start-up waits only so long for a server.
  await expect.poll(async () => (await get("/experts/sentinel")).body.gaps).toEqual([]);
  return { belay, model, cluster, write };
}

it("incident-report revises its draft until it is signed", async () => {
  const { belay, model } = await serveExamples([calls("opensearch__os_health"), "Draft 1", "Draft 2"]);
  const answer = ({ threadId, interrupts: [{ id }] }, verdict) => belay.resume(threadId, { [id]: verdict });
  const first = await belay.chat("incident-report", "Write up last night.");
  expect(first).toMatchObject({ status: "interrupted", answer: "Draft 1", toolCalls: [{ outcome: "ok" }] });
  const second = await answer(first, { approved: false, reason: "Add the impact." });
  expect(second).not.toHaveProperty("output");
  expect(model.requests.at(-1).messages.at(-1).content).toContain("Add the impact.");
  expect(await answer(second, { approved: true })).toMatchObject({
    status: "completed",
    output: { report: "Draft 2" },
  });
});

it("on-call puts Sentinel's finding and the cited runbook together", async () => {
  const { belay } = await serveExamples(({ system, messages }) => {
    const results = messages.filter(({ role }) => role === "tool").map(({ content }) => content);
    if (results.length > 0) return results.join(" ");
    if (system.startsWith("Check with tools")) return calls("opensearch__os_health");
    if (system.startsWith("Give the steps")) return `Add a node ${/^\[.*?\]/m.exec(system)}.`;
    return { calls: ["sentinel", "runbooks"].map((name) => ({ name, arguments: { message: "Why yellow?" } })) };
  });
  const { answer, gaps, toolCalls } = await belay.chat("on-call", "We are yellow.");
  expect([answer, gaps]).toEqual(['{"status":"yellow"} Add a node [unassigned-shards.md:5].', []]);
  expect(toolCalls.find(({ name }) => name === "runbooks").data.citations).toHaveLength(1);
});

it("index-audit inspects each unhealthy index on its own, and says so if it cannot list them", async () => {
  const { belay, cluster } = await serveExamples(({ system, messages }) => {
    if (!system.startsWith("Rank")) return `${messages.length}:${/index (\w+)/.exec(messages[0].content)[1]}`;
    const turn = messages.slice(1).filter(({ role, content }) => role === "assistant" && content);
    return turn.map(({ content }) => content).join(" ") || "Nothing to go on.";
  });
  expect(await belay.chat("index-audit", "Audit.")).toMatchObject({ answer: "1:orders 1:logs", gaps: [] });
  cluster.fail(500, { times: 9 });
  expect(await belay.chat("index-audit", "Audit.")).toMatchObject({
    answer: "Nothing to go on.",
    toolCalls: [{ outcome: "unavailable" }],
  });
});

it("triage gives a ticket's fields", async () => {
  const ticket = { severity: "page", service: "search", summary: "Orders is red" };
  const { belay } = await serveExamples(['{"severity":"urgent"}', JSON.stringify(ticket)]);
  expect((await belay.chat("triage", "orders: red")).output).toEqual(ticket);
});

it("workspace-doctor follows its skill", async () => {
  const { belay, write } = await serveExamples([
    calls("load_skill", { name: "disk-full" }),
    calls("largest_files", { path: "/etc" }),
    calls("largest_files", { path: "." }),
    calls("grep", { pattern: "ERROR" }),
    "One error repeats.",
  ]);
  write(".belay/workspace/local/app.log", `ERROR no route\n${"retrying\n".repeat(9000)}`);
  expect((await belay.chat("workspace-doctor", "It is filling up.")).toolCalls).toMatchObject([
    { data: expect.stringContaining("largest_files") },
    { outcome: "invalid" },
    { data: { stdout: expect.stringContaining("./app.log") } },
    { data: "app.log:1: ERROR no route" },
  ]);
});
