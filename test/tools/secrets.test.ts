import { defineTool } from "belay";
import { replay, scriptedModel } from "belay/testing";
import { expect, it } from "vitest";
import { belay } from "../cli/binary.ts";
import { expertWith, projectFolder } from "../service.ts";

const FILES = {
  "lib/pager.ts": `import { defineTool } from "belay";
export const page = defineTool({
  name: "page",
  description: "Pages the person on call.",
  readOnly: true,
  run(_args, ctx) {
    const route = ctx.secret("PAGER_ROUTE");
    const url = "https://pager.example/?route=" + encodeURIComponent(route);
    ctx.log.child({ route }).info({ url: new URL(url) }, "paging " + route);
    ctx.emit("paging", { route });
    ctx.reportGap({ reason: route + " is slow" });
    if (ctx.context.fail) throw new Error("refused " + url, { cause: new Error("bad route " + route) });
    return { url, length: route.length };
  },
});`,
  "experts/probe.ts": `import { AgentFlow } from "belay";
import { page } from "../lib/pager.ts";
export default class extends AgentFlow {
  name = "probe";
  description = "Pages.";
  tools = [page];
  prompt = (ctx) => "The route is " + ctx.secret("PAGER_ROUTE");
}`,
};

it("gives a tool in another module a value from .env, which no log and no later export shows", async () => {
  // Nothing in this name marks it as a secret.
  const { dir, write } = projectFolder({ ...FILES, ".env": "PAGER_ROUTE=hunter2/and more" });
  const chat = ["chat", "probe", "page the person on call", "--thread", "t"];
  const worked = await belay([...chat, "--json"], { cwd: dir, env: { BELAY_LOG_LEVEL: "debug" } });
  expect(JSON.parse(worked.stdout).toolCalls).toMatchObject([
    { outcome: "ok", data: { url: "https://pager.example/?route=[hidden]", length: 16 } },
  ]);
  expect(worked.stderr).toContain('"msg":"paging [hidden]"');

  const failed = await belay([...chat, "--context", '{"fail": true}'], { cwd: dir });
  expect(failed.stderr).toContain(
    "Fault at lib/pager.ts:12: Error: refused https://pager.example/?route=[hidden]; caused by: bad route [hidden]\n",
  );

  write(".env", "");
  const exported = await belay(["export", "t"], { cwd: dir });
  expect(exported.stdout).toContain("The route is [hidden]");
  expect(worked.screen + failed.screen + exported.screen).not.toContain("hunter2");

  const replayed = await replay(JSON.parse(exported.stdout), { dir, env: {} });
  expect(replayed.runs.map(({ status }) => status)).toEqual(["completed", "completed"]);
}, 180_000);

it.each([
  [{ PAGER_KEY: "of-a-test\n" }, "9"],
  [
    { PAGER_KEY: "" },
    "page failed: the secret PAGER_KEY is not set; put it in the environment or in the project's .env",
  ],
])("reads %j from the settings of an expert under test", async (env, said) => {
  const page = defineTool({ name: "page", description: "", run: (_, ctx) => `${ctx.secret("PAGER_KEY").length}` });
  const model = scriptedModel([{ calls: [{ name: "page" }] }, "done"]);
  const graph = await new (expertWith({ tools: [page], model }))({ env }).compile();
  await graph.invoke({ messages: [{ role: "user", content: "Page." }] });
  expect(model.requests[1].messages.at(-1).content).toContain(said);
});
