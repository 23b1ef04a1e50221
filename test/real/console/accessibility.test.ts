import axe from "axe-core";
import { testMcpServer } from "belay/testing";
import { describe, expect, it, onTestFinished } from "vitest";
import { z } from "zod";
import { listen } from "../../listen.ts";
import { alert, ended, group, HOOK_SECRET, SECRET } from "../../on-call/harness.ts";
import { PHONE, textOf, withBrowser } from "./browser.ts";
import { asking, PEOPLE, startDesk } from "./desk.ts";

const open = withBrowser();
const [, lee] = PEOPLE;

const form = z.object({
  ticket: z.string().describe("The change's ticket."),
  start: z.iso.datetime(),
  copies: z.int().default(2),
  dryRun: z.boolean(),
  hosts: z.array(z.string()).default(["db-1"]),
  teams: z.array(z.enum(["db", "net"])),
  owner: z.email().nullable(),
});

/** A service with something of every kind to show. */
async function busyDesk() {
  const server = await testMcpServer({ tools: { wipe: { description: "Wipes.", destructive: true, run: () => "" } } });
  onTestFinished(() => server.stop());
  const gone = await listen((_req, res) => res.writeHead(410).end());
  const common = { tenant: "acme", expert: "probe", notify: ["hook"] };
  const triggers = {
    alerts: { ...common, type: "alertmanager", secret: SECRET, maxRunsPerHour: 0 },
    morning: { ...common, type: "schedule", cron: "0 8 1 1 *", prompt: "Look." },
  };
  const notifiers = { hook: { tenant: "acme", type: "webhook", url: gone.url, secret: HOOK_SECRET } };
  const desk = await startDesk({
    tools: {
      ask: asking(form),
      read: { readOnly: true, run: () => ({ rows: Array.from({ length: 30 }, (_, n) => ({ n, ok: true })) }) },
      write: { timeoutMs: 20, run: () => new Promise(() => {}) },
    },
    files: {
      "belay.yaml": { auth: { apiKeys: PEOPLE }, triggers, notifiers },
      "mcp-config/ops.json": { mcpServers: { ops: server.entry, ghost: { command: "belay-no-such-command" } } },
      "experts/broken.yaml": "name: broken\npromt: x\n",
    },
  });
  const { chat, open: send } = desk.as(lee.key);
  const table = "# Disks\n\n| Mount | Used |\n| - | - |\n| `data` | 3% |\n\n- [x] [checked](https://example.com)\n\n";
  for (const message of [`this:\n\n${table}`, "read logs", "write logs", "fail"])
    await chat(message, { threadId: "past" });
  await chat("wipe logs", { threadId: "approval", shared: true });
  await send("POST", "/api/v1/threads/approval/notes", { text: "A note." });
  await chat("wipe metrics");
  await chat("ask", { threadId: "form" });
  for (const message of ["hold", "next"])
    await send("POST", "/api/v1/experts/probe/chat", { message, threadId: "live", stream: true });
  const groups = [group("a", alert("Slow")), group("a", ended("Slow")), group("b", alert("DiskFull"))];
  for (const body of groups) await desk.as(SECRET).post("/triggers/alerts", body);
  return desk;
}

describe("axe finds nothing wrong on any page", () => {
  it.each([
    ["a desktop", {}],
    ["a phone", PHONE],
  ])("of %s, in either theme", async (_device, options) => {
    const { url } = await busyDesk();
    const { page, main, button, signIn } = await open(url, { ...options, reducedMotion: "reduce" });
    const check = async (name, shown) => {
      await textOf(page.locator("body")).toContain(shown);
      // A held button is dimmed, and axe passes over it.
      await expect.poll(() => page.locator("[aria-disabled]").count()).toBe(0);
      if (!(await page.evaluate(() => "axe" in window))) await page.evaluate(axe.source);
      for (const colorScheme of ["light", "dark"]) {
        await page.emulateMedia({ colorScheme });
        const { violations } = await page.evaluate(() =>
          window.axe.run({ preload: false, resultTypes: ["violations"] }),
        );
        const found = violations.flatMap(({ id, nodes }) => nodes.map(({ html }) => `${id}: ${html.slice(0, 200)}`));
        expect.soft(found, `${name}, ${colorScheme}`).toEqual([]);
      }
    };
    const visit = async (route, shown, prepare = async () => {}) => {
      await page.goto(`${url}/#/${route}`);
      await prepare();
      await check(route, shown);
    };
    await check("sign-in", "Sign in to Belay");
    await signIn(lee.key);
    await visit("new", "Who do you want to ask?");
    await visit("new/typo", "There is no expert");
    await visit("threads/past", "Retry", () => main.locator("summary").first().click());
    await button("Delete this thread").click();
    await check("delete", "Delete this thread?");
    await button("Keep").click();
    for (const action of ["Rename", "Share"]) {
      await button(`${action} this thread`).click();
      await check(action, "Save");
      await button("Cancel").click();
    }
    await visit("writes", "Asked by", () => main.locator("summary").first().click());
    await button("Settle").click();
    await check("settle", "What became of this write?");
    await button("Cancel").click();
    await visit("threads/live", "So far");
    await visit("threads/approval", "Approval needed");
    await visit("threads/form", "Fill this in.", () => button("Answer").click());
    await visit("threads/none", "Not found");
    await visit("inbox", "You denied", () => button("Deny").first().click());
    await visit("experts", "broken.yaml");
    await visit("experts/probe", "needs approval");
    await visit("servers", "Wipes.", () => main.locator("summary").click());
    await visit("incidents", "Slow is bad");
    await main.getByRole("link", { name: "DiskFull is bad" }).click();
    await check("incident", "Start the investigation");
    await visit("triggers", "used up its runs");
    await visit("triggers?list=notices", "Retry now");
    await visit("kpi", "Latency");
    await visit("nowhere", "The console has no page");
    if (options === PHONE) {
      await button("Menu").tap();
      await check("drawer", "Threads");
    }
  });
});
