import { BelayError, defineModel, defineTool } from "belay";
import { scriptedModel } from "belay/testing";
import { describe, expect, test, vi } from "vitest";
import { z } from "zod";
import { faulty, serve } from "../mcp/servers.ts";
import { clientOf, expertWith, projectFolder, startService } from "../service.ts";
import { belay, serving, start, yamlExpert } from "./binary.ts";

const KEY = "a-key-of-sixteen-letters";
const auth = { apiKeys: [{ key: KEY, tenant: "acme", user: "on-call" }] };

/** Calls the tool that the message names, or else says what it was last told. */
const parrot = () =>
  scriptedModel(({ messages, tools = [] }) => {
    const { role, content = "" } = messages.at(-1) ?? {};
    if (content === "fail") return new BelayError("model_unavailable", "the model is down");
    const isCommand = role === "user" && tools.some(({ name }) => name === content);
    return isCommand ? { calls: [{ name: content }] } : `Got: ${content}`;
  });

async function service(options = {}) {
  const wipe = vi.fn(() => "wiped");
  const tools = [
    defineTool({ name: "wipe", description: "", approval: true, run: wipe }),
    defineTool({ name: "nap", description: "", readOnly: true, run: () => new Promise(() => {}) }),
    defineTool({
      name: "plan",
      description: "",
      run: (_args, ctx) =>
        ctx.interrupt("plan", { text: "Which?", schema: z.object({ nodes: z.int(), note: z.string().optional() }) }),
    }),
  ];
  const started = await startService({ model: parrot(), experts: [expertWith({ tools })], ...options });
  return { ...started, wipe, chat: (...args: string[]) => ["chat", "--url", started.url, ...args] };
}

describe("in a script", () => {
  test("prints the answer alone on stdout, and takes the message from stdin", async () => {
    const { chat } = await service();
    expect(await belay(chat(), { input: "hello\n" })).toMatchObject({ code: 0, stdout: "Got: hello\n", stderr: "" });
    expect((await belay(chat("probe", "Explain:", "-"), { input: "a log" })).stdout).toBe("Got: Explain: \na log\n");
  });

  test("attaches files, and names one that it cannot", async () => {
    const { chat, dir } = await service({ files: { "a.log": "disk full", "b.pdf": "%PDF-1.7" } });
    const attaching = (...names: string[]) =>
      belay(chat("probe", "Why?", ...names.flatMap((name) => ["--attach", `${dir}/${name}`])));
    expect((await attaching("a.log", "a.log")).stdout).toMatch(/^Got: Why\?(.*"a.log".*disk full){2}/s);
    expect(await attaching("b.pdf")).toMatchObject({ code: 1, stderr: expect.stringContaining('"b.pdf" is a PDF') });
  });

  test("prints a call's long integers with their digits", async () => {
    const call = { name: "look", arguments: '{"id":7340032118845512193}' };
    const look = defineTool({ name: "look", description: "", readOnly: true, run: () => "seen" });
    const model = scriptedModel([{ calls: [call] }, "Done."]);
    const { chat } = await service({ model, experts: [expertWith({ tools: [look] })] });
    expect((await belay(chat("--json", "probe", "hi"))).stdout).toContain('"id": 7340032118845512193');
  });

  test("names the server of a gap, also if its address holds that name", async () => {
    const prompt = (ctx) => {
      ctx.reportGap({ server: "logs", reason: "is unreachable at logs:8080" });
      ctx.reportGap({ server: "kpi", reason: 'server "kpi" needs KPI_TOKEN' });
      return "";
    };
    const { chat } = await service({ experts: [expertWith({ prompt })] });
    expect((await belay(chat("probe", "hi"))).stderr).toBe(
      'Gap: logs: is unreachable at logs:8080\nGap: server "kpi" needs KPI_TOKEN\n',
    );
  });

  test("tells a failure, a pause and a cancellation apart by its exit status", async () => {
    const { chat, wipe } = await service();
    expect(await belay(chat("probe", "fail"))).toMatchObject({
      code: 1,
      stdout: "",
      stderr: "Failed: the model is down (model_unavailable)\n",
    });

    const paused = await belay(chat("probe", "wipe", "--json"), { input: "y\n" });
    expect(paused.code).toBe(3);
    expect(JSON.parse(paused.stdout)).toMatchObject({
      status: "interrupted",
      interrupts: [{ toolCall: { name: "wipe" } }],
    });
    expect(wipe).not.toHaveBeenCalled();

    const napping = start(chat("probe", "nap"));
    await napping.sees("→ nap");
    napping.child.kill("SIGINT");
    expect(await napping.ended).toMatchObject({ code: 130, stderr: expect.stringContaining("✗ nap cancelled") });
  });

  test("says in a line what is wrong with the address, the key or the expert", async () => {
    const { chat, url, belay: running } = await service({ auth });
    const complaint = async (args: string[], env = {}) => (await belay(args, { env })).stderr;
    expect(await complaint(chat("probe", "hi"))).toBe("belay: put your API key or token in BELAY_API_KEY\n");
    expect(await complaint(chat("prob", "hi"), { BELAY_API_KEY: KEY })).toBe(
      'belay: there is no expert "prob"; there are "probe"\n',
    );
    await running.close();
    expect(await complaint(chat("probe", "hi"))).toBe(`belay: cannot reach ${url}: nothing is listening there\n`);
  });
});

describe("at a terminal", () => {
  test("streams, marks withdrawn text, and shows control sequences instead of sending them", async () => {
    let goOn = () => {};
    const model = defineModel({
      name: "fickle",
      async *stream() {
        yield { type: "text", text: "First thought" };
        await new Promise<void>((resolve) => {
          goOn = resolve;
        });
        yield { type: "reset" };
        const pieces = ["\x1b", "]52;c;Zm9v\x07\x9b2J\r\u202e"];
        for (const text of pieces) yield { type: "text", text };
        const message = { role: "assistant", content: pieces.join("") } as const;
        yield { type: "done", message, model: "fickle", usage: { inputTokens: 0, outputTokens: 0 } };
      },
    });
    const { sees, ended } = start((await service({ model })).chat("probe", "hi"), { terminal: true });
    await sees("First thought", "stdout");
    goOn();
    expect(await ended).toMatchObject({
      stdout: "First thought\n\\u001b]52;c;Zm9v\\u0007\\u009b2J\\u202e\n",
      stderr: "(The text above was withdrawn.)\n",
    });
  });

  test("attaches a file to the next message alone", async () => {
    const { chat, dir, get } = await service({ files: { "a b.log": "disk full" } });
    const { answer, sees, ended } = start(chat("--thread", "t"), { terminal: true });
    await answer("> ", "/attach none.log\r");
    await sees('cannot attach "none.log"');
    await answer("> ", `/attach '${dir}/a b.log'\r`);
    await sees("Attached to your next message: a b.log");
    await answer("> ", "one\r");
    await sees("disk full", "stdout");
    await answer("> ", "two\r");
    await sees("Got: two", "stdout");
    await answer("> ", "exit\r");
    await ended;
    const asked = (await get("/threads/t/messages")).body.messages.filter(({ role }) => role === "user");
    expect(asked.map(({ attachments }) => attachments?.map(({ name }) => name))).toEqual([["a b.log"], undefined]);
  });

  test("asks before a call, and runs it only after a yes", async () => {
    const { chat, wipe, get } = await service();
    const { answer, sees, ended } = start(chat("--thread", "t"), { terminal: true });
    for (const [keys, shown] of [
      ["\r", "✗ wipe denied"],
      ["use staging\r", "was not run: use staging"],
      ["\x03", "Cancelled."],
    ]) {
      await answer("> ", "wipe\r");
      await answer("Approve?", keys);
      await sees(shown);
    }
    await answer("> ", "wipe\r");
    await answer("Approve?", "\x04");
    expect(await ended).toMatchObject({ code: 0, stderr: expect.stringContaining("To go on: belay chat --thread t") });
    expect((await get("/threads/t")).body.status).toBe("interrupted");
    expect(wipe).not.toHaveBeenCalled();

    const later = start(chat("--thread", "t"), { terminal: true });
    await later.answer("Approve?", "y\r");
    await later.sees("Got: wiped", "stdout");
    expect(wipe).toHaveBeenCalledOnce();
  });

  test("shows the whole of arguments that are too long for the approval's text", async () => {
    const model = scriptedModel([{ calls: [{ name: "wipe", arguments: { path: `${"x".repeat(3000)}/the-end` } }] }]);
    const { chat } = await service({ model });
    expect(await belay(chat("probe", "go"))).toMatchObject({ code: 3, stderr: expect.stringContaining("/the-end") });
  });

  test("does not take what was typed before a question for its answer", async () => {
    const { chat, wipe } = await service();
    const { child, answer, ended } = start(chat("probe", "wipe"), { terminal: true });
    child.stdin.write("y\r");
    await answer("Approve?", "n\r");
    expect((await ended).stderr).toContain("✗ wipe denied");
    expect(wipe).not.toHaveBeenCalled();
  });

  test("goes on after Ctrl-C in a run, takes a paste as one message, and fills in a form", async () => {
    const { child, answer, sees } = start((await service()).chat(), { terminal: true });
    await answer("> ", "nap\r");
    await sees("→ nap");
    child.kill("SIGINT");
    await sees("Cancelled.");
    await answer("> ", "one\rtwo\r");
    await sees("Got: one\ntwo\n", "stdout");
    await answer("> ", "plan\r");
    await answer("nodes [integer]", "many\r");
    await sees("That does not fit");
    await answer("nodes [integer]", "3\r");
    await answer("note [string, optional]", "\r");
    await sees('Got: {"nodes":3}', "stdout");
  });

  test("lets the person pick an expert, and answer or decline a server's form", async () => {
    const { entry } = await serve("http");
    const files = { "experts/a.yaml": yamlExpert("a"), "experts/b.yaml": yamlExpert("b", "s") };
    const { url } = await startService({ files, model: parrot(), mcpServers: { s: entry } });
    const { answer, sees } = start(["chat", "--url", url], { terminal: true });
    await answer("Which expert?", "2\r");
    await answer("> ", "s__ask\r");
    await answer("Answer it?", "\r");
    await answer("sure [y/n]", "y\r");
    await answer('default "slow"', "\r");
    await sees('"sure":true', "stdout");
    await answer("> ", "s__ask\r");
    await answer("Answer it?", "n\r");
    await sees("decline", "stdout");
  });
});

describe("with no --url", () => {
  test("runs in its own process as the key's owner, and uses the service once there is one", async () => {
    const { dir } = projectFolder({
      "belay.yaml": { auth },
      ".env": `BELAY_API_KEY=${KEY}`,
      "experts/loud.js": `import { AgentFlow } from "belay";
        export default class extends AgentFlow { name = "loud"; prompt() { console.log("noise"); return ""; } }`,
    });
    const alone = await belay(["chat", "loud", "first", "--thread", "t", "--json"], { cwd: dir });
    expect(JSON.parse(alone.stdout)).toMatchObject({ status: "completed", threadId: "t" });

    const { url } = await serving(dir);
    const beside = await belay(["chat", "loud", "second", "--thread", "t"], { cwd: dir });
    expect(beside).toMatchObject({ code: 0, stderr: `Using the service at ${url}\n` });
    const { messages } = (await clientOf(url, KEY).get("/threads/t/messages")).body;
    expect(messages.filter(({ role }) => role === "user").map(({ content }) => content)).toEqual(["first", "second"]);
  });

  test("says what to do when the database is held by a process whose address it does not know", async () => {
    const { dir } = await service();
    const { code, stderr } = await belay(["chat", "probe", "hi"], { cwd: dir });
    expect(code).toBe(1);
    expect(stderr).toMatch(/^belay: another Belay process holds .* --url/);
  });
});

test("follows a run through a restart of the service", async () => {
  const server = await faulty({ tools: { look: { readOnly: true, run: () => "all is well" } } });
  const options = {
    files: { "experts/a.yaml": yamlExpert("a", "s") },
    model: parrot(),
    mcpServers: { s: server.entry },
  };
  const first = await startService(options);
  server.fail("hang");
  const { sees, ended } = start(["chat", "a", "s__look", "--url", first.url]);
  await expect.poll(() => server.calls).toHaveLength(1);
  await first.belay.close();
  await sees("reconnecting");
  await startService({ ...options, dir: first.dir, port: Number(new URL(first.url).port) });
  expect(await ended).toMatchObject({ code: 0, stdout: "Got: all is well\n" });
});
