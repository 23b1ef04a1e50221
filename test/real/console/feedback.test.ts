import { Command, list, START, StateGraph } from "belay";
import { testMcpServer } from "belay/testing";
import { describe, expect, it, onTestFinished } from "vitest";
import { expertWith, startService } from "../../service.ts";
import { gate, inView, textOf, withBrowser } from "./browser.ts";
import { PEOPLE, startDesk } from "./desk.ts";

const open = withBrowser();
const [ann, lee] = PEOPLE;
const unavailable = { status: 503, json: { code: "store_unavailable", detail: "the store is failing" } };

describe("servers and files", () => {
  it("does not call a server connected after a refresh has failed, in any tab", async () => {
    const server = await testMcpServer({ tools: {} });
    onTestFinished(() => server.stop());
    const { url } = await startService({ files: { "mcp-config/ops.json": { mcpServers: { ops: server.entry } } } });
    const { page, button, newTab } = await open(`${url}/#/servers`);
    await textOf(page.locator(".server .badge.good")).toBe("connected");
    await server.stop();
    await button("Refresh").click();
    await textOf(page.locator(".server .badge.bad").first()).toMatch(/refresh failed|down/);
    await textOf((await newTab()).page.locator(".server .badge.bad").first()).toMatch(/refresh failed|down/);
    await button("Reload files").click();
    await textOf(page.getByRole("alert").filter({ hasText: "Reloaded" })).toMatch(/with 1 problem .*ops/);
  });

  it("reports a new server that does not start, in view, and still after a change of page", async () => {
    const mcpServers = Object.fromEntries([..."abcdefghij"].map((name) => [name, { command: "x", disabled: true }]));
    const { url, write } = await startService({ files: { "mcp-config/off.json": { mcpServers } } });
    const { page, button } = await open(`${url}/#/servers`);
    await page.locator(".server").last().scrollIntoViewIfNeeded();
    write("mcp-config/new.json", {
      mcpServers: {
        ghost: { command: "belay-no-such-command" },
        quitter: { command: process.execPath, args: ["--version"] },
      },
    });
    await button("Reload files").click();
    const report = page.locator(".notice", { hasText: "Reloaded" });
    await inView(report).toBe(true);
    await textOf(report.and(page.getByRole("alert"))).toMatch(/with 2 problems .*ghost.*quitter/);
    for (const name of ["Inbox", "Experts"]) await page.getByRole("link", { name }).click();
    await textOf(report).toContain("ghost");
  });

  it("tells an operator of an expert that was broken at the start, and at which line", async () => {
    const files = { "experts/typo.yaml": "name: typo\nprompt: x\nmcpServers:\n  - nowhere\n" };
    const { url } = await startService({ files });
    const { page, main } = await open(url);
    await page.getByRole("link", { name: "Experts 1 problem" }).click();
    await textOf(main).toMatch(/The project's files have 1 problem .*experts\/typo\.yaml:4 .*nowhere/);
  });
});

describe("an expert's page", () => {
  it("follows changes to the expert", async () => {
    const expert = (description) => ({ name: "probe", description, prompt: "Look." });
    const { url, write, post } = await startService({ files: { "experts/probe.yaml": expert("Before.") } });
    const { main } = await open(`${url}/#/experts/probe`);
    await textOf(main).toContain("Before.");
    write("experts/probe.yaml", expert("After."));
    await post("/reload");
    await textOf(main).toContain("After.");
  });

  it("marks the tools that need approval", async () => {
    const { url } = await startDesk({ tools: { scale: { approval: ({ on }) => on === "prod", run: () => "" } } });
    const { page } = await open(`${url}/#/experts/probe`);
    await textOf(page.locator(".tool-list .labels")).toBe(
      "write may write wipe may write needs approval scale may write needs approval for some arguments",
    );
  });

  it("draws the way to the end from a node that may also jump back", async () => {
    const graph = new StateGraph({ messages: list() })
      .addNode("draft", () => {})
      .addNode("sign", ({ messages }) => (messages.length > 0 ? {} : Command({ goto: "draft" })), { ends: ["draft"] })
      .addEdge(START, "draft")
      .addEdge("draft", "sign")
      .compile();
    const { url } = await startService({ experts: [expertWith({ build: async () => graph })] });
    const { page } = await open(`${url}/#/experts/probe`);
    expect(await page.locator(".flowchart svg").getAttribute("aria-label")).toMatch(
      /sign may go to draft; sign may go to end$/,
    );
  });
});

describe("figures and lists that cannot be read", () => {
  it("do not stand under another filter", async () => {
    const { url, chat } = await startDesk();
    await chat("hello");
    const { page, main, button } = await open(`${url}/#/kpi`);
    await textOf(main).toContain("Latency");
    await page.route("**/kpi?*", (route) => route.fulfill(unavailable));
    await button("1 hour").click();
    await textOf(main).toContain("This could not be loaded The store is failing.");
    await textOf(main).not.toContain("Latency");
  });

  it("are marked as out of date, until they can be", async () => {
    const { url } = await startDesk();
    const { page, main } = await open(`${url}/#/inbox`);
    await textOf(main).toContain("Nothing is waiting");
    await page.route("**/interrupts*", (route) => route.fulfill(unavailable));
    await textOf(main).toContain("may be out of date. The store is failing.");
    await page.unrouteAll();
    await textOf(main).not.toContain("out of date");
  });
});

describe("the inbox", () => {
  it("says which call was approved while that is still running, also to an approver from outside", async () => {
    const { opened } = gate();
    const { url, as } = await startDesk({
      apiKeys: PEOPLE,
      tools: { wipe: { approval: { role: "sre" }, run: () => opened } },
    });
    await as(ann.key).chat("wipe logs");
    const { main, button, signIn } = await open(`${url}/#/inbox`);
    await signIn(lee.key);
    await button("Approve").click();
    await textOf(main).toContain('You approved wipe on="logs".');
  });

  it("says that a denial came too late, and who had approved", async () => {
    const { url, chat, post } = await startDesk();
    const { threadId, interrupts } = (await chat("wipe logs")).body;
    const { main, button, delay } = await open(`${url}/#/inbox`);
    const { held, release } = await delay("**/resume");
    await button("Deny").click();
    await held;
    await post(`/threads/${threadId}/resume`, { answers: { [interrupts[0].id]: { approved: true } } });
    release();
    await textOf(main).toContain(
      'Your denial came too late, and did not count. The user “local” approved wipe on="logs".',
    );
  });

  it("says that an approval did not count when its thread had been deleted", async () => {
    const { url, chat, request } = await startDesk();
    await chat("wipe logs", { threadId: "t" });
    const { main, button, delay } = await open(`${url}/#/inbox`);
    const { held, release } = await delay("**/resume");
    await button("Approve").click();
    await held;
    await request("DELETE", "/api/v1/threads/t");
    release();
    await textOf(main).toContain("Your approval came too late, and did not count.");
  });

  it("does not put an approval whose reply was lost down to someone else", async () => {
    const { url, chat, done } = await startDesk();
    await chat("wipe logs");
    const { main, button, loseReply } = await open(`${url}/#/inbox`);
    await loseReply("**/resume");
    await button("Approve").click();
    await textOf(main).toContain("The reply to your approval was lost. The user “local” approved wipe");
    expect(done).toEqual(["logs"]);
  });

  it("has only the questions that the user can answer, however many others wait", async () => {
    const { url, as } = await startDesk({
      apiKeys: PEOPLE,
      tools: { drop: { approval: { role: "sre" }, run: () => "" } },
    });
    for (let i = 0; i < 100; i++) await as(ann.key).chat("drop theirs");
    await as(ann.key).chat("wipe mine");
    const { page, signIn } = await open(`${url}/#/inbox`);
    await signIn(ann.key);
    await textOf(page.locator(".question pre")).toBe('{ "on": "mine" }');
    await expect.poll(() => page.title()).toBe("(1) Inbox · Belay");
  });
});

describe("a thread", () => {
  it("drops the error of a failed Stop once that run has ended", async () => {
    const { thread, queue, finish } = await startDesk();
    await queue("hold");
    const { page, main, button } = await open(thread);
    await page.route("**/cancel", (route) => route.abort());
    await button("Stop").click();
    await textOf(main).toContain("It is safe to try again");
    finish();
    await textOf(main).toContain("Heard hold.");
    await button("Stop").waitFor({ state: "detached" });
    expect(await main.innerText()).not.toContain("It is safe to try again");
  });

  it("tells of a send that fails after the person has left its page", async () => {
    const { url } = await startDesk({ files: { "belay.yaml": { limits: { messageChars: 5 } } } });
    const { page, main, box, delay } = await open(url);
    const { release } = await delay("**/chat");
    await box.fill("Far too long");
    await box.press("Enter");
    await page.getByRole("link", { name: "Inbox" }).click();
    await textOf(main).toContain("Nothing is waiting");
    release();
    await textOf(main).toMatch(/the page that you left has failed .*5 characters at most/);
    await page.getByRole("link", { name: "Go back to it" }).click();
    expect(await box.inputValue()).toBe("Far too long");
  });

  it("says that a run had begun before its Withdraw arrived", async () => {
    const { thread, queue, finish, done } = await startDesk();
    await queue("hold", "write logs");
    const { main, box, button, delay } = await open(thread);
    const { held, release } = await delay("**/cancel");
    await button("Withdraw").click();
    await held;
    finish();
    await expect.poll(() => done).toEqual(["logs"]);
    release();
    await textOf(main).toContain("Too late to withdraw This run had already begun.");
    expect(await box.inputValue()).toBe("");
  });
});
