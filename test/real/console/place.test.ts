import { describe, expect, it } from "vitest";
import { expertWith } from "../../service.ts";
import { inView, PHONE, textOf, withBrowser } from "./browser.ts";
import { startDesk } from "./desk.ts";

const open = withBrowser();
const focusOf = (page) => expect.poll(() => page.evaluate(() => document.activeElement.ariaLabel));

async function longThread(tools = {}) {
  const desk = await startDesk({ tools });
  for (let i = 1; i <= 12; i++) await desk.chat(`m${i}`, { threadId: "t" });
  return desk;
}

describe("the person keeps their place", () => {
  it("gives the focus to the box after Withdraw and Stop", async () => {
    const { thread, queue } = await startDesk();
    await queue("hold", "two");
    const { page, button } = await open(thread);
    for (const name of ["Withdraw", "Stop"]) {
      await button(name).click();
      await button(name).waitFor({ state: "detached" });
      await focusOf(page).toBe("Message");
    }
  });

  it.each([
    ["threads/t", "Message"],
    ["inbox", "Settled"],
  ])("keeps the focus after Approve, at #/%s", async (route, focus) => {
    const { url, chat } = await startDesk();
    await chat("wipe logs", { threadId: "t" });
    const { page, main, button } = await open(`${url}/#/${route}`);
    await button("Approve").press("Enter");
    await textOf(main).toMatch(/Result: done|Nothing is waiting/);
    await focusOf(page).toBe(focus);
  });

  it("scrolls the thread with PageUp and PageDown in the box", async () => {
    const { thread } = await longThread();
    const { page, box } = await open(thread);
    const last = page.getByText("Heard m12.");
    await inView(last).toBe(true);
    await box.press("PageUp");
    await inView(last).toBe(false);
    for (const _ of [1, 2]) await box.press("PageDown");
    await inView(last).toBe(true);
  });

  it("leaves the last tool card where it is when it is opened", async () => {
    const { thread, chat } = await longThread({ read: { run: () => "a line\n".repeat(200) } });
    await chat(`read ${"long ".repeat(900)}`, { threadId: "t" });
    const { page, main } = await open(thread);
    await textOf(page.getByRole("article").last()).toContain("tokens");
    const summary = page.locator("summary");
    await summary.click();
    await textOf(main).toContain("a line a line");
    await page.getByLabel("Go to the latest").waitFor();
    await inView(summary).toBe(true);
  });

  it("stays in the inbox when a slow send ends", async () => {
    const { url } = await startDesk();
    const { page, box, delay } = await open(url);
    const { release } = await delay("**/chat");
    await box.fill("hello");
    await box.press("Enter");
    await page.getByRole("link", { name: "Inbox" }).click();
    release();
    await page.getByRole("link", { name: /^hello/ }).waitFor();
    await page.waitForResponse("**/api/v1/me");
    await textOf(page.getByRole("heading", { level: 1 })).toBe("Inbox");
  });

  it("comes back to the same place in the inbox after a look at a thread", async () => {
    const { url, chat } = await startDesk();
    for (let i = 1; i <= 8; i++) await chat(`wipe index-${i}`);
    const { page, main } = await open(`${url}/#/inbox`);
    const link = page.getByRole("link", { name: "Open the thread" }).last();
    await link.click();
    await textOf(main).toContain("declines what is waiting");
    await page.goBack();
    await inView(link).toBe(true);
  });

  it("keeps the KPI filter through a reload", async () => {
    const { url } = await startDesk({ experts: [expertWith({ name: "another" })] });
    const { page, button } = await open(`${url}/#/kpi`);
    await button("7 days").click();
    await page.getByRole("combobox").selectOption("another");
    await page.reload();
    await textOf(page.getByRole("main").getByRole("button", { pressed: true })).toBe("7 days");
    expect(await page.getByRole("combobox").inputValue()).toBe("another");
  });

  it("lists the open thread in the sidebar, however old it is", async () => {
    const { thread, chat } = await startDesk();
    await chat("the oldest", { threadId: "t" });
    for (let i = 0; i < 51; i++) await chat("newer");
    const { page } = await open(thread);
    await textOf(page.locator(".threads [aria-current]")).toContain("the oldest");
    await inView(page.locator(".threads [aria-current]")).toBe(true);
  });

  it("shows a long tool name whole on a phone, and has buttons that a finger can hit", async () => {
    const name = "opensearch__cluster_allocation_explain_for_every_shard";
    const { thread, queue } = await startDesk({ tools: { [name]: { run: () => "" } } });
    await queue(`${name} logs`, "hold", "two");
    const { page, button } = await open(thread, PHONE);
    await button("Withdraw").waitFor();
    const isWhole = (b) =>
      [...b.getClientRects()].every(({ right }) => right <= b.parentElement.getBoundingClientRect().right + 1) &&
      b.scrollWidth <= b.clientWidth + 1;
    expect(await page.locator("summary b").evaluate(isWhole)).toBe(true);
    const sizes = await page
      .getByRole("button")
      .evaluateAll((all) => all.map((one) => Math.min(one.offsetWidth, one.offsetHeight)));
    expect(Math.min(...sizes)).toBeGreaterThanOrEqual(44);
  });
});
