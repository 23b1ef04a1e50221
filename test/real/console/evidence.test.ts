import { Server } from "@modelcontextprotocol/sdk/server/index.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import { CallToolRequestSchema, ListToolsRequestSchema } from "@modelcontextprotocol/sdk/types.js";
import { list, START, StateGraph, value } from "belay";
import { describe, expect, it } from "vitest";
import { listen } from "../../listen.ts";
import { expertWith, startService } from "../../service.ts";
import { textOf, withBrowser } from "./browser.ts";
import { startDesk } from "./desk.ts";

const open = withBrowser();

/** An expert in offline mode, whose MCP server has a tool for each of these results. Only `drop` needs approval. */
async function offline(results) {
  const tools = Object.keys(results).map((name) => ({
    name,
    inputSchema: { type: "object" },
    annotations: { readOnlyHint: name !== "drop" },
  }));
  const { url } = await listen(async (request, response) => {
    const server = new Server({ name: "ops", version: "1" }, { capabilities: { tools: {} } });
    server.setRequestHandler(ListToolsRequestSchema, () => ({ tools }));
    server.setRequestHandler(CallToolRequestSchema, ({ params }) => results[params.name]);
    const transport = new StreamableHTTPServerTransport({ sessionIdGenerator: undefined });
    await server.connect(transport);
    await transport.handleRequest(request, response);
  });
  const files = {
    "mcp-config/ops.json": { mcpServers: { ops: { url } } },
    "experts/probe.yaml": { name: "probe", prompt: "Look.", mcpServers: ["ops"] },
  };
  return startService({ files });
}

const textResult = (text) => ({ content: [{ type: "text", text }] });

describe("the page shows the evidence whole and exact", () => {
  it("shows a result's text beside its link, image, resource or structured data", async () => {
    const extras = {
      link: { content: [{ type: "resource_link", uri: "file:///report", name: "report" }] },
      image: { content: [{ type: "image", mimeType: "image/png", data: "AAAA" }] },
      resource: { content: [{ type: "resource", resource: { uri: "file:///notes", text: "notes" } }] },
      structured: { content: [], structuredContent: { rows: 3 } },
    };
    const results = Object.entries(extras).map(([name, { content, ...rest }]) => [
      name,
      { content: [{ type: "text", text: `WARNING: partial ${name}` }, ...content], ...rest },
    ]);
    const { url, chat } = await offline(Object.fromEntries(results));
    await chat(Object.keys(extras).join("\n"), { threadId: "t" });
    const { page } = await open(`${url}/#/threads/t`);
    for (const name of Object.keys(extras)) {
      const card = page.locator(".tool", { hasText: `ops__${name}` });
      await card.locator("summary").click();
      await textOf(card).toMatch(new RegExp(`Text WARNING: partial ${name} .*Result [[{]`));
    }
  });

  it("shows the values in an offline answer as they are", async () => {
    const found = { pattern: "logs-*,metrics-*", file: "pkg/__init__.py" };
    const { url, chat } = await offline({ find: textResult(JSON.stringify(found)) });
    await chat("find", { threadId: "t" });
    const { page } = await open(`${url}/#/threads/t`);
    await textOf(page.locator(".markdown")).toContain("Pattern: logs-*,metrics-* File: pkg/__init__.py");
  });

  it("shows a long integer with its exact digits in a call, its approval and its result", async () => {
    const id = "9007199254740993";
    const { url, chat } = await offline({ drop: textResult(`{"next":${id}1}`) });
    await chat(`drop {"id":${id}}`, { threadId: "t" });
    const { page, button } = await open(`${url}/#/threads/t`);
    await textOf(page.locator("summary")).toContain(`id=${id}`);
    await textOf(page.locator(".question pre")).toBe(`{ "id": ${id} }`);
    await button("Approve").click();
    await page.locator("summary", { hasText: "ok" }).click();
    await textOf(page.locator(".tool-body")).toMatch(new RegExp(`"id": ${id} .*"next": ?${id}1`));
  });

  it("shows the output of a graph that gives one", async () => {
    const graph = new StateGraph({ messages: list(), output: value() })
      .addNode("sign", () => ({ output: { signed: true } }))
      .addEdge(START, "sign")
      .compile();
    const { url, chat } = await startService({ experts: [expertWith({ build: async () => graph })] });
    await chat("Go", { threadId: "t" });
    const { page, main } = await open(`${url}/#/threads/t`);
    await page.locator("summary", { hasText: "Output" }).click();
    await textOf(main).toContain('{ "signed": true }');
  });

  it("gives KPIs in full, and never rounds a failure away", async () => {
    const { url, chat } = await startDesk();
    await chat("hello");
    const { page, button } = await open(`${url}/#/inbox`);
    await page.route("**/kpi?*", async (route) => {
      const kpis = await (await route.fetch()).json();
      const figures = { runs: 2149, completed: 1248, failed: 1, errorRate: 1 / 2149 };
      await route.fulfill({ json: { ...kpis, total: { ...kpis.total, ...figures } } });
    });
    await page.getByRole("link", { name: "KPIs" }).click();
    await button("7 days").waitFor();
    await textOf(page.locator(".charts")).toMatch(/Runs 2,149 .*completed 1,248 .*Errors 0\.047%/);
  });

  it("counts a denied call as denied, and not as a call of 0 ms", async () => {
    const run = () => new Promise((resolve) => setTimeout(resolve, 20, "wiped"));
    const { url, chat, post } = await startDesk({ tools: { wipe: { approval: true, run } } });
    for (const approved of [false, false, true]) {
      const { threadId, interrupts } = (await chat("wipe logs")).body;
      await post(`/threads/${threadId}/resume`, { answers: { [interrupts[0].id]: { approved } } });
    }
    const { page } = await open(`${url}/#/kpi`);
    await textOf(page.getByRole("region", { name: "By tool" })).toMatch(
      /Denied wipe 1 0% [1-9][\d.]* m?s [\d.]+ m?s 0 2$/,
    );
  });

  it("copies an answer with its gaps, and the warning that a write may have happened", async () => {
    const { thread, chat } = await startDesk({ tools: { write: { timeoutMs: 20, run: () => new Promise(() => {}) } } });
    await chat("write logs", { threadId: "t" });
    const { page, main, button } = await open(thread, { permissions: ["clipboard-read", "clipboard-write"] });
    await button("Copy the answer").click();
    await textOf(main).toContain("Copied");
    expect(await page.evaluate(() => navigator.clipboard.readText())).toMatch(
      /^Result: .*\n\n\*\*Gaps in this answer\*\*\n- write was sent.*may have taken effect/,
    );
  });

  it("says why a call gave no result, and warns the approver who is asked to send it again", async () => {
    const { thread, chat } = await startDesk({ tools: { write: { timeoutMs: 20, run: () => new Promise(() => {}) } } });
    for (const _ of [1, 2]) await chat("write logs", { threadId: "t" });
    const { page } = await open(thread);
    await page.locator("summary", { hasText: "unknown" }).click();
    await textOf(page.locator(".tool-body")).toMatch(/^write was sent.* Arguments .*What the model was told/);
    await page.getByRole("link", { name: "Inbox" }).click();
    await page.getByRole("link", { name: "Open the thread" }).waitFor();
    await textOf(page.locator(".question .notice.warn")).toMatch(/may already have taken effect .*sends it again/);
  });

  it("picks no expert for a name that is mistyped", async () => {
    const { url } = await startDesk();
    const { page, main, box, button, say } = await open(`${url}/#/new/prob`);
    await box.fill("hello");
    await textOf(main).toContain("There is no expert “prob”");
    expect([await page.getByRole("radio", { checked: true }).count(), await button("Send").isDisabled()]).toEqual([
      0,
      true,
    ]);
    await page.getByRole("radio", { name: /^probe/ }).check();
    expect(page.url()).toMatch(/#\/new\/probe$/);
    await say("hello");
  });
});
