import { describe, expect, it } from "vitest";
import { z } from "zod";
import { inView, textOf, typedIn, withBrowser } from "./browser.ts";
import { asking, startDesk } from "./desk.ts";

const open = withBrowser();

async function asked(schema, route = "threads/t", options = {}) {
  const { url, chat, get, post } = await startDesk({ tools: { ask: asking(schema) } });
  const { runId, interrupts } = (await chat("ask", { threadId: "t" })).body;
  const answer = () => expect.poll(async () => (await get(`/runs/${runId}`)).body.toolCalls[0]?.data.got);
  const answerElsewhere = (value) => post("/threads/t/resume", { answers: { [interrupts[0].id]: value } });
  return { ...(await open(`${url}/#/${route}`, options)), answer, answerElsewhere };
}

const change = z
  .object({ ticket: z.string(), copies: z.int() })
  .refine(({ copies }) => copies % 2 === 1, { path: ["copies"], error: "needs an odd number" });

describe("a question's form", () => {
  it("keeps what was typed through JSON and back, a visit to the thread, and a reload", async () => {
    const { page, main, button, answer } = await asked(change, "inbox");
    await page.getByLabel("Ticket").fill("OPS-1");
    await button("Write JSON").click();
    await typedIn(page.getByLabel("Your answer")).toContain('"ticket": "OPS-1"');
    await page.getByLabel("Your answer").fill('{"ticket": "half');
    await button("Use the form").click();
    await typedIn(page.getByLabel("Ticket")).toBe("OPS-1");
    await button("Write JSON").click();
    await typedIn(page.getByLabel("Your answer")).toBe('{"ticket": "half');
    await page.getByLabel("Your answer").fill('{"ticket": "OPS-2", "copies": 3}');
    await button("Use the form").click();
    await page.getByRole("link", { name: "Open the thread" }).click();
    await textOf(main).toContain("declines what is waiting");
    await page.reload();
    await button("Answer").click();
    await answer().toEqual({ ticket: "OPS-2", copies: 3 });
  });

  it.each(["inbox", "threads/t"])(
    "comes back filled in, with the reason, when a rule refuses the answer, at #/%s",
    async (route) => {
      const { page, main, button, answer } = await asked(change, route);
      await page.getByLabel("Ticket").fill("OPS-1");
      await page.getByLabel("Copies").fill("2");
      await button("Answer").click();
      await textOf(main).toMatch(/Copies Needs an odd number\. The answer was not taken/);
      await textOf(main).not.toMatch(/was taken|You answered/);
      expect(await page.getByLabel("Copies").getAttribute("aria-invalid")).toBe("true");
      await page.getByLabel("Copies").fill("3");
      await button("Answer").click();
      await answer().toEqual({ ticket: "OPS-1", copies: 3 });
      await textOf(main).not.toContain("odd number");
    },
  );

  it("stays in the thread with what was typed, when someone else answers first", async () => {
    const { page, main, answerElsewhere } = await asked(change);
    await page.getByLabel("Ticket").fill("OPS-1");
    await answerElsewhere({ ticket: "OPS-2", copies: 1 });
    await textOf(main).toMatch(/Result: .*No longer waiting .*The user “local” answered .*OPS-2/);
    expect(await page.getByLabel("Ticket").inputValue()).toBe("OPS-1");
  });

  it("goes to the field that is wrong, and says why in plain words", async () => {
    const filler = Object.fromEntries([..."abcdefghijkl"].map((name) => [name, z.string().optional()]));
    const { page, main, button } = await asked(z.object({ ticket: z.string().regex(/^OPS-\d+$/), ...filler }));
    const ticket = page.getByLabel("Ticket");
    for (const [typed, problem] of [
      ["", "Fill this in."],
      ["nope", "This is not in the expected format."],
    ]) {
      await ticket.fill(typed);
      await button("Answer").click();
      await inView(page.getByText(problem)).toBe(true);
      expect(await ticket.and(page.locator("[aria-invalid=true]:focus")).count()).toBe(1);
      await textOf(main).not.toMatch(/int_|\^OPS/);
    }
  });

  it("has a picker for a date and time, and an editor for a list", async () => {
    const schema = z.object({ start: z.iso.datetime(), hosts: z.array(z.string()) });
    const { page, main, button, answer } = await asked(schema, "inbox", { timezoneId: "Europe/Berlin" });
    expect(await page.getByLabel("Start").getAttribute("type")).toBe("datetime-local");
    await page.getByLabel("Start").fill("2026-07-01T03:00");
    await textOf(main).toContain("It is sent as 2026-07-01T01:00:00Z.");
    for (const host of ["a", "b", "c"]) {
      await button("Add an item").click();
      await page.keyboard.type(host);
    }
    await button("Remove item 2").click();
    await button("Answer").click();
    await answer().toEqual({ start: "2026-07-01T01:00:00Z", hosts: ["a", "c"] });
  });

  it("shows the default that an empty field sends, and does not call it no answer", async () => {
    const { page, main, button, answer } = await asked(
      z.object({ force: z.boolean().default(true), copies: z.int().default(2) }),
    );
    await page.getByLabel("Copies").fill("");
    await textOf(main).toContain("Force optional Yes No Copies optional If left empty, the default is used: 2");
    await button("Answer").click();
    await answer().toEqual({ force: true, copies: 2 });
  });

  it("sends a long integer with its exact digits", async () => {
    const { page, button } = await asked({ type: "object", properties: { id: { type: "integer" } } });
    await page.getByLabel(/^Id/).fill("9007199254740993");
    await button("Write JSON").click();
    await typedIn(page.getByLabel("Your answer")).toContain('"id": 9007199254740993');
    await button("Use the form").click();
    const sent = page.waitForRequest("**/resume");
    await button("Answer").click();
    expect((await sent).postData()).toContain('{"id":9007199254740993}');
  });
});
