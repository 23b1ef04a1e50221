import { agentTool } from "belay";
import { scriptedModel } from "belay/testing";
import { expect, test } from "vitest";
import { z } from "zod";
import { faulty } from "../../mcp/servers.ts";
import { expertWith, startService } from "../../service.ts";

// Offline mode reads what the rest of Belay writes for a model, so these go through a whole service.

const NOTICE = /not a language model/g;

async function service() {
  const logs = await faulty({ tools: {} });
  await logs.stop();
  const k8s = await faulty({
    tools: {
      pods: { readOnly: true, description: "Lists pods.", run: () => [{ name: "web" }, { name: "db" }] },
      events: { readOnly: true, run: () => Promise.reject(new Error("forbidden\n# rule 7")) },
      restart: {
        destructive: true,
        description: "Restarts a pod.",
        schema: z.object({ pod: z.string() }),
        run: () => "restarted",
      },
      scale: { run: () => "scaled" },
    },
  });
  const started = await startService({
    files: {
      "mcp-config/servers.json": { mcpServers: { logs: logs.entry, k8s: k8s.entry } },
      "experts/ops.yaml": { name: "ops", prompt: "- Server k8s: is ours.", mcpServers: ["logs", "k8s"] },
      "experts/reader.yaml": { name: "reader", prompt: "Read.", mcpServers: ["logs"] },
    },
    experts: [
      expertWith({ name: "writer", model: scriptedModel(() => "## Report\n\n- All is **well**.") }),
      expertWith({ name: "lead", tools: [agentTool("ops"), agentTool("writer")] }),
    ],
  });
  const ask = async (message: string, expert = "ops") => (await started.chat(message, {}, expert)).body;
  const decide = async ({ threadId, interrupts }, approved: boolean) =>
    (await started.post(`/threads/${threadId}/resume`, { answers: { [interrupts[0].id]: { approved } } })).body;
  /** The paragraphs of an answer, but for the notice. */
  const paragraphs = ({ answer }) => answer.split("\n\n").slice(0, -1);
  return { ...started, k8s, ask, decide, paragraphs };
}

test("gives its notice once in a turn that pauses for approval", async () => {
  const { ask, decide, get } = await service();
  const paused = await ask("restart pod=web");
  expect(paused.answer).toMatch(/offline mode.*`k8s__restart`/i);
  expect((await decide(paused, true)).answer).toMatch(NOTICE);
  const { messages } = (await get(`/threads/${paused.threadId}/messages`)).body;
  expect(JSON.stringify(messages).match(NOTICE)).toHaveLength(1);
});

test("tells a person why a call failed, without the advice that is meant for a model", async () => {
  const { ask, decide, k8s, paragraphs } = await service();
  k8s.fail("lose_reply");
  expect(paragraphs(await ask("scale")).slice(1)).toEqual([
    expect.stringMatching(/^\*\*Outcome: unknown\.\*\* k8s__scale was sent, but gave no result: .*\.$/),
    "It may have taken effect. Check before you send it again.",
  ]);
  expect(paragraphs(await decide(await ask("restart pod=web"), false)).slice(1)).toEqual([
    "**Outcome: denied.** k8s__restart was not approved, and was not run.",
  ]);
  expect(paragraphs(await ask("restart")).slice(1)).toEqual([
    expect.stringMatching(/^\*\*Outcome: invalid\.\*\* The arguments do not fit .*'pod'\.$/),
    "Send it as `k8s__restart pod=…`.",
  ]);
});

test("keeps the lines of a tool's own error from being read as Markdown", async () => {
  const { ask, paragraphs } = await service();
  expect(paragraphs(await ask("events")).slice(1)).toEqual(["**Outcome: error.**", "```\nforbidden\n# rule 7\n```"]);
});

test("quotes a sub-agent's answer as Markdown, and gives the notice once", async () => {
  const { ask, paragraphs } = await service();
  const offline = await ask("ops message=pods", "lead");
  expect(paragraphs(offline)[1]).toBe("> ### `k8s__pods`\n>\n> | Name |\n> | ---- |\n> | web  |\n> | db   |");
  expect(offline.answer.match(NOTICE)).toHaveLength(1);
  expect(paragraphs(await ask("writer message=report", "lead"))[1]).toBe("> ## Report\n>\n> - All is **well**.");
});

test("names a server that is down, where that may be why there is no answer", async () => {
  const { ask, paragraphs } = await service();
  const down = /^- `logs`: is unreachable at .*connection refused$/;
  const heading = "The tool for that may be on one of these servers, which are not available:";
  expect(paragraphs(await ask("any stack traces?")).slice(0, 2)).toEqual([heading, expect.stringMatching(down)]);
  expect(paragraphs(await ask("any stack traces?", "reader"))).toEqual([
    "No tools are available, because of these servers:",
    expect.stringMatching(down),
  ]);
  expect(paragraphs(await ask("pods and logs")).at(-1)).toMatch(down);
  expect(paragraphs(await ask("scale the logs"))).toContainEqual(expect.stringMatching(down));
  expect((await ask("list the pods")).answer).not.toContain("logs");
});

test("says so if it called a lesser match, because the best one is not for it to call", async () => {
  const { ask, k8s } = await service();
  expect((await ask("restart pod web")).answer).toMatch(/not called.*`k8s__restart pod=…`/s);
  expect(k8s.calls.map(({ tool }) => tool)).toEqual(["pods"]);
  expect((await ask("list the pods")).answer).not.toContain("k8s__restart");
});
