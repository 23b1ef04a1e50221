import { describe, expect, it } from "vitest";
import { z } from "zod";
import { PHONE, textOf, withBrowser } from "./browser.ts";
import { asking, startDesk } from "./desk.ts";

const open = withBrowser();

/** Waits until the control takes clicks, and gives its middle. */
async function aimAt(control) {
  await control.click({ trial: true });
  const { x, y, width, height } = await control.boundingBox();
  return { x: x + width / 2, y: y + height / 2 };
}

/** A double click whose second half comes once `between` has seen the page change. */
async function doubleClick(page, control, between) {
  const { x, y } = await aimAt(control);
  await page.mouse.click(x, y);
  await between();
  await page.mouse.down({ clickCount: 2 });
  await page.mouse.up({ clickCount: 2 });
}

/** Clicks at `point` at the very moment that the page first shows `text`, or stops showing it. */
async function clickOnChange(page, point, text) {
  await page.evaluate(
    ({ x, y, text }) => {
      const shows = () => document.querySelector("main").textContent.includes(text);
      const before = shows();
      window.clicked = new Promise((resolve) => {
        const observer = new MutationObserver(() => {
          if (shows() === before) return;
          observer.disconnect();
          const target = document.elementFromPoint(x, y);
          target.dispatchEvent(new MouseEvent("click", { detail: 1, bubbles: true, cancelable: true }));
          resolve(target.textContent.trim());
        });
        observer.observe(document.body, { subtree: true, childList: true, characterData: true });
      });
    },
    { ...point, text },
  );
  return () => page.evaluate(() => window.clicked);
}

const twoQuestions = {
  run: async (_args, ctx) => [
    await ctx.interrupt("a", { text: "First?", schema: z.boolean() }),
    await ctx.interrupt("b", { text: "Second?", schema: z.boolean() }),
  ],
};

describe("a click acts on what the person saw, once", () => {
  it("leaves an approval in its place when someone else settles the one above", async () => {
    const { url, chat, post, done } = await startDesk();
    const { threadId, interrupts } = (await chat("wipe first")).body;
    await chat("wipe second");
    const { page, main, button } = await open(`${url}/#/inbox`, { viewport: { width: 1280, height: 900 } });
    const { x, y } = await aimAt(button("Approve").first());
    await post(`/threads/${threadId}/resume`, { answers: { [interrupts[0].id]: { approved: true } } });
    await expect.poll(() => button("Approve").count()).toBe(1);
    await aimAt(button("Approve"));
    await page.mouse.click(x, y);
    await button("Deny").click();
    await textOf(main).toMatch(/“local” approved wipe on="first".*You denied wipe on="second"/);
    expect(done).toEqual(["first"]);
    await button("Clear settled").click();
    await textOf(main).not.toContain("wipe");
  });

  it("takes no click on a button that has just taken another's place", async () => {
    const { thread, queue, post, get, finish, heard } = await startDesk();
    await queue("hold", "two", "three");
    const { page, main, button } = await open(thread);
    await textOf(main).toContain("So far");
    const clicked = await clickOnChange(page, await aimAt(button("Withdraw").last()), "three");
    await post("/threads/t/cancel", { runId: (await get("/threads/t")).body.openRuns[2].id });
    expect(await clicked()).toBe("Withdraw");
    await aimAt(button("Withdraw"));
    finish();
    await textOf(main).toContain("Heard two.");
    expect(heard).toEqual(["hold", "two"]);
  });

  it("answers one question for a double click on Yes", async () => {
    const { thread, chat } = await startDesk({ tools: { ask: twoQuestions } });
    await chat("ask", { threadId: "t" });
    const { page, main, button } = await open(thread);
    await doubleClick(page, button("Yes"), () => textOf(main).toContain("Second?"));
    await button("No").click();
    await textOf(main).toContain("Result: [true,false]");
  });

  it("withdraws one message for a double click, and stops one run", async () => {
    const { thread, queue, finish, heard } = await startDesk();
    await queue("hold one", "hold two", "three");
    const { page, main, button } = await open(thread);
    await textOf(main).toContain("So far");
    await doubleClick(page, button("Withdraw").last(), () => expect.poll(() => button("Withdraw").count()).toBe(1));
    await doubleClick(page, button("Stop"), () => textOf(main).toMatch(/hold two .*So far/));
    await aimAt(button("Stop"));
    finish();
    await textOf(main).toContain("Heard hold two.");
    expect(heard).toEqual(["hold one", "hold two"]);
  });

  it("removes one item of a list for a double click", async () => {
    const schema = z.object({ hosts: z.array(z.string()).default(["a", "b", "c"]) });
    const { thread, chat } = await startDesk({ tools: { ask: asking(schema) } });
    await chat("ask", { threadId: "t" });
    const { page, main, button } = await open(thread);
    await doubleClick(page, button("Remove item 1"), () => button("Remove item 3").waitFor({ state: "detached" }));
    await button("Answer").click();
    await textOf(main).toMatch(/Result: .*hosts/);
    expect(await main.innerText()).toContain('{"hosts":["b","c"]}');
  });

  it("keeps Withdraw still while the answer above it grows", async () => {
    const { thread, queue, writeMore } = await startDesk();
    await queue("hold", "two");
    const { main, button } = await open(thread);
    await textOf(main).toContain("So far");
    const before = await aimAt(button("Withdraw"));
    writeMore("\n\nAnother paragraph.");
    await textOf(main).toContain("Another paragraph.");
    expect(await aimAt(button("Withdraw"))).toEqual(before);
  });

  it("does not send a withdrawn message again for an Enter that is held down", async () => {
    const { thread, queue } = await startDesk();
    await queue("hold", "two");
    const { page, box, button } = await open(thread);
    await button("Withdraw").focus();
    await page.keyboard.down("Enter");
    await expect.poll(() => box.inputValue()).toBe("two");
    await page.keyboard.down("Enter");
    await page.keyboard.up("Enter");
    await page.keyboard.type("!");
    await button("Send").click();
    await textOf(page.locator(".bubble")).toBe("hold two!");
  });

  it("closes a phone's drawer with its button, or with a tap that presses nothing behind it", async () => {
    const { thread, queue, finish } = await startDesk();
    await queue("hold");
    const { page, main, button } = await open(thread, PHONE);
    const { x, y, width } = await button("Stop").boundingBox();
    const drawer = page.getByRole("navigation", { name: "Pages" });
    await button("Menu").tap();
    await drawer.waitFor();
    await page.touchscreen.tap(x + width - 4, y + 20);
    await drawer.waitFor({ state: "hidden" });
    await button("Menu").tap();
    await button("Close the menu").tap();
    await drawer.waitFor({ state: "hidden" });
    finish();
    await textOf(main).toContain("Heard hold.");
  });
});
