import { defineTool } from "belay";
import { scriptedModel } from "belay/testing";
import { describe, expect, it } from "vitest";
import { z } from "zod";
import { expertWith, startService } from "../../service.ts";
import { textOf, withBrowser } from "./browser.ts";

const open = withBrowser();

/** An expert that calls `act` with the user's message, and then repeats the result. */
function acting(definition, files = {}) {
  const tools = [defineTool({ name: "act", description: "Acts.", ...definition })];
  const model = scriptedModel(({ messages }) => {
    const { role, content } = messages.at(-1);
    return role === "user"
      ? { calls: [{ name: "act", arguments: { on: content } }] }
      : `Result: \`${content.split("\n")[0]}\``;
  });
  return startService({ files, experts: [expertWith({ tools, model })] });
}

async function asked(schema) {
  const { url } = await acting({
    run: async (_args, ctx) => ({ got: await ctx.interrupt("q", { text: "Well?", schema }) }),
  });
  const opened = await open(url);
  await opened.say("Go");
  const answer = async () => JSON.parse(await opened.main.locator(".markdown code").innerText()).got;
  return { ...opened, answer };
}

describe("approvals", () => {
  it("run a call only when Approve is pressed, and pass on the reason for a denial", async () => {
    const ran = [];
    const { url } = await acting({ approval: { note: "No way back." }, run: ({ on }) => `acted on ${ran.push(on)}` });
    const { page, main, button, say } = await open(url);
    await say("logs");
    await textOf(page.getByRole("region", { name: "Approval of act" })).toMatch(
      /"on": "logs" \} What the tool does Acts\. No way back\./,
    );
    await page.getByLabel("Reason").fill("not tonight");
    await page.keyboard.press("Enter");
    await button("Deny").click();
    await textOf(main).toMatch(/denied .*Result: .*not tonight/);
    await say("cache");
    await button("Approve").click();
    await textOf(main).toContain("Result: acted on 1");
    expect(ran).toEqual(["cache"]);
  });

  it("wait in the inbox of whoever has the role, and the asker's open page goes on once one is given", async () => {
    const keyOf = (user) => user.padEnd(32, "-");
    const apiKeys = [
      { key: keyOf("dev"), tenant: "acme", user: "dev" },
      { key: keyOf("lead"), tenant: "acme", user: "lead", roles: ["sre"] },
    ];
    const { url } = await acting(
      { approval: { role: "sre" }, run: () => "acted" },
      { "belay.yaml": { auth: { apiKeys } } },
    );
    const signedIn = async (user, address) => {
      const opened = await open(address);
      await opened.signIn(keyOf(user));
      return opened;
    };
    const lead = await signedIn("lead", `${url}/#/inbox`);
    await textOf(lead.main).toContain("Nothing is waiting for you");
    const dev = await signedIn("dev", url);
    await dev.say("logs");
    await textOf(dev.main).toContain("Only someone with the role “sre” can answer.");
    await expect.poll(() => lead.page.title()).toBe("(1) Inbox · Belay");
    expect(await lead.page.getByText("Open the thread").count()).toBe(0);
    await lead.button("Approve").click();
    await textOf(lead.main).toMatch(/You approved act on="logs"\. The call was sent\. ok .*Nothing is waiting for you/);
    await textOf(dev.main).toContain("Result: acted");
  });
});

describe("other questions", () => {
  it("are a form whose values have the schema's types", async () => {
    const { page, button, answer } = await asked(
      z.object({
        region: z.enum([..."abcdefg"]),
        copies: z.int().default(2),
        share: z.number(),
        dryRun: z.boolean(),
        note: z.string().optional(),
        teams: z.array(z.enum(["db", "net"])),
        plan: z.union([
          z.object({ when: z.literal("now") }),
          z.object({ when: z.literal("later"), ticket: z.string() }),
        ]),
        labels: z.record(z.string(), z.string()),
      }),
    );
    await page.getByLabel("Region").selectOption("c");
    await page.getByLabel("Share", { exact: true }).fill("0.5");
    await page.getByRole("radio", { name: "No" }).check();
    await page.getByRole("checkbox", { name: "net" }).check();
    await page.getByLabel("Plan").selectOption("later");
    await page.getByLabel("Ticket").fill("42");
    await page.getByLabel("Labels").fill('{"a": "b"}');
    await button("Answer").click();
    const plan = { when: "later", ticket: "42" };
    expect(await answer()).toEqual({
      region: "c",
      copies: 2,
      share: 0.5,
      dryRun: false,
      teams: ["net"],
      plan,
      labels: { a: "b" },
    });
  });

  it("take one click for a yes or no", async () => {
    const { button, answer } = await asked(z.boolean());
    await button("No").click();
    expect(await answer()).toBe(false);
  });

  it("take words if they have no schema", async () => {
    const { page, button, answer } = await asked(undefined);
    await page.getByLabel("Your answer").fill("12");
    await button("Answer").click();
    expect(await answer()).toBe("12");
  });

  it("can be answered in JSON, and stay open after an answer that does not fit", async () => {
    const { page, main, button, answer } = await asked(z.number());
    await button("Write JSON").click();
    await page.getByLabel("Your answer").fill('"many"');
    await button("Answer").click();
    await textOf(main).toMatch(/Must be number\. .*The answer was not taken/);
    await page.getByLabel("Your answer").fill("7");
    await button("Answer").click();
    expect(await answer()).toBe(7);
  });
});
