import { defineTool } from "belay";
import { attachmentOf, createClient } from "belay/client";
import { replay, scriptedModel } from "belay/testing";
import { expect, it } from "vitest";
import { belay } from "../cli/binary.ts";
import { expertWith, projectFolder, startService } from "../service.ts";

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

it("stores no secret in a question, an approval's note, a message, an attached text or a note", async () => {
  const ask = defineTool({
    name: "ask",
    description: "",
    approval: (_, ctx) => ({ note: `Through ${ctx.secret("ROUTE")}` }),
    run: (_, ctx) => ctx.interrupt("sure", `Use ${ctx.secret("ROUTE")}?`),
  });
  const model = scriptedModel([{ calls: [{ name: "ask" }] }, "Done.", "Read."]);
  const options = { env: { ROUTE: "hunter3-route" }, experts: [expertWith({ tools: [ask] })], model };
  const { belay: service, url } = await startService(options);
  const client = createClient({ url });
  const { threadId, interrupts } = await service.chat("probe", "Ask.");
  expect(interrupts).toMatchObject([{ approval: { note: "Through [hidden]" } }]);
  const [question] = (await service.resume(threadId, { [interrupts[0].id]: { approved: true } })).interrupts;
  expect(question.text).toBe("Use [hidden]?");
  expect((await service.resume(threadId, { [question.id]: "yes" })).answer).toBe("Done.");

  await client.threads.addNote(threadId, { text: "It is hunter3-route" });
  const attachments = [await attachmentOf(new File(["GET /?route=hunter3-route"], "a.log"))];
  await service.chat("probe", "Is hunter3-route wrong?", { threadId, attachments });
  expect(model.requests[2].messages.at(-1).content).toContain("GET /?route=[hidden]");
  expect(JSON.stringify([interrupts, model.requests, await client.threads.messages(threadId)])).not.toContain(
    "hunter3",
  );
});

it("warns once of code that looks in process.env for a variable of .env", async () => {
  const expert = (name: string) => `import { AgentFlow } from "belay";
import { key } from "../lib/key.ts";
export default class extends AgentFlow { name = "${name}"; description = "Pages."; prompt = () => String(key); }`;
  const files = {
    ".env": "PAGER_KEY=hunter4",
    "lib/key.ts":
      "export const other = [process.env.PATH, process.env.UNSET];\nexport const key = process.env.PAGER_KEY;",
    "experts/a.ts": expert("a"),
    "experts/b.ts": expert("b"),
  };
  const { belay: service } = await startService({ files, env: { PATH: process.env.PATH } });
  expect(service.problems).toMatchObject([
    { severity: "warning", file: "lib/key.ts", line: 2, message: expect.stringContaining('ctx.secret("PAGER_KEY")') },
  ]);
});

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
