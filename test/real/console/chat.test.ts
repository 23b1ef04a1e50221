import { fileURLToPath } from "node:url";
import { agentTool, defineModel, defineTool } from "belay";
import { scriptedModel, testMcpServer } from "belay/testing";
import { describe, expect, it, onTestFinished } from "vitest";
import { expertWith, projectFolder, startService } from "../../service.ts";
import { freePort, startProcess } from "../components.ts";
import { gate, textOf, withBrowser } from "./browser.ts";

const open = withBrowser();
const echo = () => scriptedModel(({ messages }) => `Heard ${messages.at(-1).content}.`);

/** Writes a false start and then `first`, and waits for `opened` before it writes `rest`. */
const halting = (first: string, opened: Promise<void>, rest: string) =>
  defineModel({
    name: "halting",
    async *stream() {
      yield* [{ type: "text", text: "False start" }, { type: "reset" }, { type: "text", text: first }];
      await opened;
      yield { type: "text", text: rest };
      const message = { role: "assistant", content: first + rest };
      yield { type: "done", message, usage: { inputTokens: 3, outputTokens: 4 }, model: "halting" };
    },
  });

describe("chat in the console", () => {
  it("streams the chosen expert's Markdown, and picks the stream up after a reload", async () => {
    const { open: finish, opened } = gate();
    const model = halting(
      "Disks are **fine**.",
      opened,
      "\n\n| Mount | Used |\n| - | - |\n| data | 3% |\n\n```sh\ndf -h\n```",
    );
    const { url } = await startService({ experts: [expertWith({ name: "another" }), expertWith({ model })] });
    const { page, main, say } = await open(url);
    await page.getByRole("radio", { name: /^probe/ }).check();
    await say("Disks?");
    await textOf(page.locator(".markdown")).toBe("Disks are fine.");
    await page.reload();
    await textOf(page.locator(".markdown")).toBe("Disks are fine.");
    finish();
    await textOf(main).toContain("7 tokens");
    await textOf(page.locator(".markdown")).toBe("Disks are fine. Mount Used data 3% sh df -h");
    await textOf(page.getByRole("cell")).toBe("data 3%");
  });

  it("shows markup from users, models and tools as text", async () => {
    const markup = '<img src="x" onerror="document.title=1"> ![a](/healthz)';
    const tools = [defineTool({ name: "read", description: "Reads.", readOnly: true, run: () => markup })];
    const { url } = await startService({
      experts: [expertWith({ tools, model: scriptedModel([{ calls: [{ name: "read" }] }, markup]) })],
    });
    const { page, main, say } = await open(url);
    await say(markup);
    await textOf(page.locator(".markdown")).toContain("<img src=");
    await page.locator("summary").click();
    await textOf(page.locator(".tool-body")).toContain(markup);
    expect(await main.locator("img").count()).toBe(0);
  });

  it("queues a message behind a run, withdraws one, and stops the run", async () => {
    const { opened } = gate();
    const model = scriptedModel(({ messages }) => (messages.at(-1).content === "one" ? opened : "Got to it."));
    const { url } = await startService({ experts: [expertWith({ model })] });
    const { page, main, button, say } = await open(url);
    for (const message of ["one", "two", "three"]) await say(message);
    await page.reload();
    await button("Withdraw").first().click();
    await textOf(page.locator(".bubble")).toBe("one three");
    await button("Stop").click();
    await textOf(main).toMatch(/one .*This run was stopped.* three .*Got to it\./);
    await button("Stop").waitFor({ state: "detached" });
  });

  it("has a card for each call and a list of gaps, also when the thread is opened later", async () => {
    const tool = (name, run, rest) => defineTool({ name, description: "A tool.", run, ...rest });
    const hang = () => new Promise(() => {});
    const tools = [
      tool("big", () => ({ filler: "x".repeat(70_000), last: "the end" })),
      tool("read", hang, { readOnly: true, timeoutMs: 20, retries: 1 }),
      tool("write", hang, { timeoutMs: 20 }),
      agentTool(expertWith({ name: "helper", model: scriptedModel(["For the caller only."]) })),
    ];
    const calls = [
      { name: "big", arguments: { day: 3 } },
      { name: "read" },
      { name: "write" },
      { name: "helper", arguments: { message: "Help" } },
    ];
    const { url, chat } = await startService({
      experts: [expertWith({ tools, model: scriptedModel([{ calls }, "Done."]) })],
    });
    await chat("Go", { threadId: "a/b %" });
    const { page, main, button } = await open(url);
    await page.getByRole("link", { name: /^Go/ }).click();
    await textOf(page.locator(".tool")).toMatch(
      /big day=3 [\d.]+ m?s ok read 2 attempts · .* unavailable write .* unknown This may have taken effect/,
    );
    for (const gap of ["big the model was shown only the start", "read was sent", "write was sent"]) {
      await textOf(page.getByRole("status").filter({ hasText: "Gaps in this answer" })).toContain(gap);
    }
    await textOf(main).not.toContain("For the caller only.");
    await page.locator("summary", { hasText: "helper" }).click();
    await textOf(page.locator(".tool-body .markdown")).toBe("For the caller only.");
    await page.locator("summary", { hasText: "big" }).click();
    await button("Load the result (over 64 KB)").click();
    await textOf(main).toContain('"last": "the end"');
  });

  it("opens a long thread at its end, follows what others add, and deletes it", async () => {
    const { url, chat, get } = await startService({ experts: [expertWith({ model: echo() })] });
    for (let i = 1; i <= 105; i++) await chat(`m${i}`, { threadId: "t" });
    const { page, main, button } = await open(`${url}/#/threads/t`);
    await textOf(main).toContain("Heard m105.");
    await chat("late", { threadId: "t" });
    await expect.poll(async () => (await page.getByText("Heard late.").boundingBox()).y).toBeLessThan(720);
    expect(await page.getByRole("article").count()).toBe(106);

    await button("Delete this thread").click();
    await button("Delete").click();
    await textOf(page.getByRole("navigation", { name: "Threads" })).toContain("None yet.");
    expect((await get("/threads/t")).status).toBe(404);
    await page.goBack();
    await textOf(main).toContain('There is no thread "t".');
  });

  it("starts one run for a message that is sent again after its reply was lost", async () => {
    const model = echo();
    const { url } = await startService({ experts: [expertWith({ model })] });
    const { page, main, button } = await open(url);
    await page.route("**/chat", (route) => route.fetch().then(() => route.abort()), { times: 1 });
    await page.getByLabel("Message").fill("once");
    await button("Send").click();
    await textOf(main).toContain("may or may not have arrived");
    await button("Send").click();
    await textOf(main).toContain("Heard once.");
    expect(model.requests).toHaveLength(1);
  });

  it("says why a run failed, and keeps a message that was refused", async () => {
    const files = { "belay.yaml": { limits: { messageChars: 5 } } };
    const { url } = await startService({
      files,
      experts: [expertWith({ model: scriptedModel([new Error("no luck")]) })],
    });
    const { page, main, button, say } = await open(url);
    await say("Go");
    await textOf(main).toMatch(/This run failed .*no luck/);
    await page.getByLabel("Message").fill("Far too long");
    await button("Send").click();
    await textOf(main).toMatch(/The message was not sent .*5 characters at most/);
    await page.reload();
    expect(await page.getByLabel("Message").inputValue()).toBe("Far too long");
  });

  it("shows the thread whole after the service is killed in mid-run and started again", async () => {
    const server = await testMcpServer({ tools: { wipe: { destructive: true, run: () => "wiped" } } });
    onTestFinished(() => server.stop());
    server.fail("hang");
    const { dir } = projectFolder({
      "mcp-config/ops.json": { mcpServers: { ops: server.entry } },
      "experts/fixer.yaml": { name: "fixer", prompt: "Fix it.", mcpServers: ["ops"] },
    });
    const port = await freePort();
    const serve = async () => {
      const args = [
        fileURLToPath(new URL("../../../dist/cli/main.js", import.meta.url)),
        "serve",
        "--dir",
        dir,
        "--port",
        `${port}`,
      ];
      const service = await startProcess(process.execPath, args, {
        ready: /listening/,
        env: { BELAY_MODEL: undefined, OPENAI_API_KEY: undefined, OPENAI_BASE_URL: undefined },
      });
      onTestFinished(() => service.stop());
      return service;
    };
    const first = await serve();
    const { page, main, button, say } = await open(`http://127.0.0.1:${port}`);
    await say("ops__wipe");
    await button("Approve").click();
    await expect.poll(() => server.calls).toHaveLength(1);
    await first.stop("SIGKILL");
    await textOf(main).toContain("Belay is not answering");

    await serve();
    await textOf(main).toMatch(/ops__wipe .*unknown .*Belay restarted.*Outcome: unknown.*Gaps in this answer/);
    await textOf(main).not.toContain("Belay is not answering");
    await button("Stop").waitFor({ state: "detached" });
    expect([await page.locator(".tool").count(), server.calls.length]).toEqual([1, 1]);
  });
});
