import { describe, expect, it } from "vitest";
import { expertWith } from "../../service.ts";
import { textOf, typedIn, withBrowser } from "./browser.ts";
import { startDesk } from "./desk.ts";

const open = withBrowser();

describe("trying again is as safe as the page says", () => {
  it.each(["new", "threads/t"])(
    "makes one write for a draft that is sent again after a reload, at #/%s",
    async (route) => {
      const { url, chat, done } = await startDesk({ experts: [expertWith({ name: "another" })] });
      await chat("hello", { threadId: "t" });
      const { page, main, box, loseReply } = await open(`${url}/#/${route}`);
      if (route === "new") await page.getByRole("radio", { name: /^probe/ }).check();
      await loseReply("**/chat");
      await box.fill("write once");
      await box.press("Enter");
      await textOf(main).toContain("may or may not have arrived");
      await page.reload();
      await typedIn(box).toBe("write once");
      await box.press("Enter");
      await typedIn(box).toBe("");
      await textOf(main).toMatch(/Result: done \d/);
      await box.fill("last");
      await box.press("Enter");
      await textOf(main).toContain("Heard last.");
      expect(done).toEqual(["once"]);
    },
  );

  it("stops calling it safe while the text is changed", async () => {
    const { url, done } = await startDesk();
    const { main, box, loseReply } = await open(url);
    await loseReply("**/chat");
    await box.fill("write once");
    await box.press("Enter");
    await textOf(main).toContain("It is safe");
    await box.fill("write twice");
    await textOf(main).toContain("“write once” to probe may or may not have arrived. Other text");
    await textOf(main).not.toContain("It is safe");
    await box.fill("write once ");
    await box.press("Enter");
    await textOf(main).toContain("Result: done 1");
    expect(done).toEqual(["once"]);
  });

  it("does not bring back a thread that was deleted elsewhere, and keeps the text", async () => {
    const { thread, chat, request, get } = await startDesk();
    await chat("hello", { threadId: "t" });
    const { page, main, box, delay } = await open(thread);
    const { held, release } = await delay("**/chat");
    await box.fill("still there?");
    await box.press("Enter");
    await held;
    await request("DELETE", "/api/v1/threads/t");
    const reply = page.waitForResponse("**/chat");
    release();
    expect([(await reply).status(), (await get("/threads/t")).status]).toEqual([404, 404]);
    await textOf(main).toMatch(/This thread was deleted .*Your text below was not sent/);
    await page.getByRole("link", { name: "Take it to a new thread" }).click();
    await textOf(main).toContain("Who do you want to ask?");
    await typedIn(box).toBe("still there?");
  });

  it("retries a failed run once, however many tabs ask", async () => {
    const { thread, chat, heard } = await startDesk();
    await chat("fail now", { threadId: "t" });
    const first = await open(thread);
    const { held, release } = await first.delay("**/chat");
    await first.button("Retry").click();
    await held;
    const second = await first.newTab();
    await second.button("Retry").click();
    await textOf(second.page.locator(".bubble")).toBe("fail now fail now");
    const reply = first.page.waitForResponse("**/chat");
    release();
    await reply;
    await chat("last", { threadId: "t" });
    expect(heard).toEqual(["fail now", "fail now", "last"]);
  });
});

describe("nothing that a person typed or was reading is lost", () => {
  it("keeps the text of an answer that was stopped, and marks it", async () => {
    const { thread, queue } = await startDesk();
    await queue("hold");
    const { page, main, button } = await open(thread);
    await textOf(main).toContain("So far, so good");
    await button("Stop").click();
    await textOf(main).toMatch(/So far, so good stopped here This run was stopped/);
    await page.reload();
    await textOf(main).toMatch(/So far, so good stopped here This run was stopped/);
  });

  it("keeps the text of an answer whose model failed on the screen", async () => {
    const { thread, queue, finish } = await startDesk();
    await queue("hold and fail");
    const { main } = await open(thread);
    await textOf(main).toContain("So far, so good");
    finish();
    await textOf(main).toMatch(/So far, so good cut off here This run failed/);
  });

  it("puts a withdrawn message back in the box, also if the reply is lost", async () => {
    const { thread, queue } = await startDesk();
    await queue("hold", "two", "three");
    const { box, button, loseReply } = await open(thread);
    await box.fill("typed");
    await button("Withdraw").last().click();
    await typedIn(box).toBe("three\n\ntyped");
    await loseReply("**/cancel");
    await button("Withdraw").click();
    await typedIn(box).toBe("two\n\nthree\n\ntyped");
  });

  it("takes what is typed during a thread's first message along, and says that the send is slow", async () => {
    const { url } = await startDesk();
    const { page, main, box, delay } = await open(url);
    const { release } = await delay("**/chat");
    await box.fill("first");
    await box.press("Enter");
    await page.keyboard.type("and a");
    await textOf(main).toContain("Still waiting for Belay to answer");
    release();
    await page.keyboard.type(" second one, typed while the page changes", { delay: 10 });
    await textOf(main).toContain("Heard first.");
    await typedIn(box).toBe("and a second one, typed while the page changes");
    await page.getByRole("link", { name: "New thread" }).click();
    await typedIn(box).toBe("");
  });
});
