import { defineTool } from "belay";
import { scriptedModel, testMcpServer } from "belay/testing";
import { describe, expect, it, onTestFinished } from "vitest";
import { expertWith, startService } from "../../service.ts";
import { textOf, withBrowser } from "./browser.ts";

const open = withBrowser();
const greeter = () =>
  expertWith({
    model: scriptedModel(({ messages }) => (messages.at(-1).content === "fail" ? new Error("no") : "Hello there.")),
  });

describe("the console", () => {
  it("shows a server's tools and last error, refreshes it, and reports what a reload found", async () => {
    const server = await testMcpServer({
      tools: { wipe: { description: "Wipes.", destructive: true, run: () => "" } },
    });
    onTestFinished(() => server.stop());
    const { url, write } = await startService();
    const { page, main, button } = await open(`${url}/#/servers`);
    await textOf(main).toContain("There is no MCP server");
    write("mcp-config/ops.json", { mcpServers: { ops: server.entry } });
    write("experts/broken.yaml", "name: broken\npromt: x\n");
    await button("Reload files").click();
    await textOf(page.getByRole("alert")).toMatch(/experts\/broken.yaml:2 promt/);

    const card = page.getByRole("region", { name: "ops" });
    await card.getByText("1 tool").click();
    await textOf(card).toMatch(/connected .*Refreshes 0 .*ops__wipe may write needs approval Wipes\./);
    await button("Refresh").click();
    await textOf(card).toContain("Refreshes 1");
    await server.stop();
    await button("Refresh").click();
    await textOf(card).toMatch(/Last error, .*ops is unreachable/);
  });

  it("plots the runs of the chosen window, and reads a period out by keyboard", async () => {
    const { url, chat } = await startService({ experts: [greeter()] });
    const { page, main, button } = await open(`${url}/#/kpi`);
    await textOf(main).toContain("No run ended in this time");
    for (const message of ["a", "b", "c", "fail"]) await chat(message);
    await button("7 days").click();
    const chart = (name) => page.getByRole("region", { name, exact: true });
    await textOf(chart("Runs")).toMatch(/In all completed 3 stopped 0 failed 1$/);
    await textOf(chart("Errors")).toMatch(/^Errors 25%/);
    await textOf(chart("Tokens")).toMatch(/input 3 output 6$/);
    await textOf(chart("Latency")).toMatch(/median [\d.]+ m?s p95/);
    await textOf(chart("By expert")).toContain("probe 4 25%");
    expect((await chart("Runs").locator(".bar .fill-bad").boundingBox()).height).toBeGreaterThan(10);
    await page.getByLabel("Runs by day").press("Home");
    await textOf(chart("Runs")).toMatch(/completed – stopped – failed –$/);
  });

  it("draws an expert's graph", async () => {
    const { url } = await startService({ experts: [greeter()] });
    const { page } = await open(`${url}/#/experts`);
    await page.getByRole("link", { name: /probe/ }).click();
    const graph = page.getByRole("img", { name: /start goes to reasoner.*reasoner may go to tools/ });
    await expect.poll(() => graph.locator("text").allTextContents()).toEqual(["start", "reasoner", "tools", "end"]);
  });

  it("asks for a key, offers no operator's buttons to others, and asks again when the key is withdrawn", async () => {
    const settings = (key) => ({
      auth: {
        apiKeys: [
          { key, tenant: "acme", user: "dev" },
          { key: "o".repeat(32), tenant: "acme", user: "ops", roles: ["operator"] },
        ],
      },
    });
    const { url, write, as } = await startService({ files: { "belay.yaml": settings("a".repeat(32)) } });
    const { page, main, button } = await open(`${url}/#/servers`);
    const signIn = async (key) => {
      await page.getByLabel("API key").fill(key);
      await page.keyboard.press("Enter");
    };
    await signIn("wrong");
    await textOf(main).toContain("The API key is not valid.");
    await signIn("a".repeat(32));
    await textOf(main).toContain("There is no MCP server");
    expect(await button("Reload files").count()).toBe(0);
    expect(await page.evaluate(() => JSON.stringify(localStorage))).not.toContain("a".repeat(32));

    write("belay.yaml", settings("b".repeat(32)));
    await as("o".repeat(32)).post("/reload");
    await textOf(main).toContain("Your key has expired, or was withdrawn.");
    await page.getByLabel("Stay signed in").check();
    await signIn("b".repeat(32));
    await button("Sign out").click();
    await button("Sign in").waitFor();
    expect(await page.evaluate(() => localStorage.length + sessionStorage.length)).toBe(0);
  });

  it("can be used with the keyboard alone", async () => {
    const { url } = await startService({ experts: [greeter()] });
    const { page, main } = await open(url);
    const tabTo = async (name, key = "Tab") => {
      const focused = () =>
        page.evaluate(() => document.activeElement.ariaLabel ?? document.activeElement.textContent.trim());
      for (let presses = 0; presses < 30 && (await focused()) !== name; presses++) await page.keyboard.press(key);
      expect(await focused()).toBe(name);
      await page.keyboard.press("Enter");
    };
    await page.locator("textarea:focus").waitFor();
    await page.keyboard.type("Hi\n");
    await textOf(main).toContain("Hello there.");
    await tabTo("Delete this thread", "Shift+Tab");
    await tabTo("Delete");
    await textOf(main).toContain("Who do you want to ask?");
    await tabTo("Inbox", "Shift+Tab");
    await textOf(page.locator(":focus")).toBe("Inbox");
    await textOf(main).toContain("Nothing is waiting for you");
  });

  it("follows the system's theme until one is chosen, and then keeps that", async () => {
    const { url } = await startService();
    const { page } = await open(url, { colorScheme: "dark" });
    const isDark = () => page.evaluate(() => Number(/\d+/.exec(getComputedStyle(document.body).backgroundColor)) < 128);
    expect(await isDark()).toBe(true);
    await page.getByLabel("Switch to dark").click();
    await page.getByLabel("Switch to light").click();
    await page.reload();
    await expect.poll(isDark).toBe(false);
  });

  it("fits every page on a phone, whatever is in it", async () => {
    const long = "w".repeat(300);
    const tools = [defineTool({ name: "t".repeat(64), description: long, approval: { note: long }, run: () => "" })];
    const text = `${long}\n\n${"| wide ".repeat(20)}|\n${"| - ".repeat(20)}|\n\n\`\`\`\n${long}\n\`\`\``;
    const model = scriptedModel(["First.", { text, calls: [{ name: tools[0].name, arguments: { long } }] }]);
    const { url, chat } = await startService({ experts: [expertWith({ description: long, tools, model })] });
    for (const message of [long, "again"]) await chat(message, { threadId: "t" });
    const { page, main, button } = await open(url, {
      viewport: { width: 340, height: 700 },
      isMobile: true,
      hasTouch: true,
    });
    const expectFit = async (shown) => {
      await textOf(main).toContain(shown);
      const spill = () =>
        [...document.querySelectorAll("main, main > *, .scroll, .card")].filter(
          (box) => box.scrollWidth > box.clientWidth + 1,
        );
      expect(await page.evaluate(`(${spill})().map((box) => box.className)`), shown).toEqual([]);
    };
    await expectFit("Who do you want to ask?");
    for (const [link, shown] of [
      ["www", "Approval needed"],
      ["Inbox", "Approval needed"],
      ["Servers", "no MCP server"],
      ["KPIs", "Latency"],
      ["Experts", "www"],
    ]) {
      await button("Menu").tap();
      await page.getByRole("complementary").getByRole("link", { name: link }).tap();
      await page.getByRole("heading", { level: 1, name: link }).waitFor();
      await expectFit(shown);
    }
    await main.getByRole("link", { name: /probe/ }).tap();
    await expectFit("Graph");
  });
});
