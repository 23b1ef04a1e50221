import { readFileSync } from "node:fs";
import { scriptedModel } from "belay/testing";
import { expect, it } from "vitest";
import { expertWith, startService } from "../../service.ts";
import { withBrowser } from "./browser.ts";

const open = withBrowser();

it("saves a thread as a recording and as a timeline", async () => {
  const { url, chat } = await startService({ experts: [expertWith({})], model: scriptedModel(["All is well."]) });
  await chat("How is it?", { threadId: "t" });
  const { page, button } = await open(`${url}/#/threads/t`);
  const save = async (label: string) => {
    await button("Export this thread").click();
    const [download] = await Promise.all([page.waitForEvent("download"), button(label).click()]);
    return [download.suggestedFilename(), readFileSync(await download.path(), "utf8")];
  };
  expect(await save("Recording (JSON)")).toEqual(["t.json", expect.stringContaining('"text":"All is well."')]);
  expect(await save("Timeline (Markdown)")).toEqual(["t.md", expect.stringContaining("> All is well.")]);
});
