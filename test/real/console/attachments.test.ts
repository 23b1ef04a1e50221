import { readFileSync } from "node:fs";
import axe from "axe-core";
import { expect, it } from "vitest";
import { textOf, withBrowser } from "./browser.ts";
import { keyOf, PEOPLE, startDesk } from "./desk.ts";

const open = withBrowser();
const PICTURE = readFileSync(new URL("../../../docs/console.png", import.meta.url));
const chosen = (name: string, text: string, mimeType = "") => ({ name, mimeType, buffer: Buffer.from(text) });

it("sends files that were chosen, pasted and dropped, and shows them in the thread", async () => {
  const { url, heard } = await startDesk({ apiKeys: PEOPLE });
  const { page, box, button, say, signIn } = await open(url);
  await signIn(keyOf("ann"));
  const [chooser] = await Promise.all([page.waitForEvent("filechooser"), button("Attach files").click()]);
  await chooser.setFiles([chosen("<b>app</b>.log", "disk full"), chosen("wrong.log", "no")]);
  await button("Remove wrong.log").click();
  await box.evaluate((element, picture) => {
    const holding = (file: File) => {
      const transfer = new DataTransfer();
      transfer.items.add(file);
      return transfer;
    };
    const image = new File([Uint8Array.from(atob(picture), (char) => char.charCodeAt(0))], "graph.png");
    element.dispatchEvent(new ClipboardEvent("paste", { clipboardData: holding(image), bubbles: true }));
    const dataTransfer = holding(new File(["a,b"], "pods.csv", { type: "text/csv" }));
    document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
  }, PICTURE.toString("base64"));
  await expect.poll(() => page.getByRole("list", { name: "Files to send" }).getByRole("listitem").count()).toBe(3);
  await say("Why?");
  expect(heard).toEqual([expect.stringMatching(/^Why\?.*disk full.*a,b/s)]);
  expect(heard[0]).not.toContain("wrong.log");
  expect(await page.getByRole("list", { name: "Files to send" }).count()).toBe(0);

  await page.reload();
  await expect
    .poll(() => page.getByAltText("Attached: graph.png").evaluate((img) => img.naturalWidth))
    .toBeGreaterThan(0);
  const [download] = await Promise.all([page.waitForEvent("download"), button("<b>app</b>.log 9 B").click()]);
  expect(readFileSync(await download.path(), "utf8")).toBe("disk full");
  await page.locator("input[type=file]").setInputFiles(chosen("next.log", "more"));
  await button("Remove next.log").waitFor();
  expect(await page.evaluate(`${axe.source}; axe.run().then(({ violations }) => violations)`)).toEqual([]);
});

it("keeps a refused file in the box, and sends one only once if the reply is lost", async () => {
  const { thread, chat, heard } = await startDesk();
  await chat("Hello", { threadId: "t" });
  const { page, main, button, loseReply } = await open(thread);
  const send = async (file: ReturnType<typeof chosen>, shown: string) => {
    await page.locator("input[type=file]").setInputFiles(file);
    await button("Send").click();
    await textOf(main).toContain(shown);
  };
  await send(chosen("a.pdf", "%PDF-1.7", "application/pdf"), '"a.pdf" is a PDF');
  await button("Remove a.pdf").click();
  await send(chosen("big.log", "x".repeat(5_000_000)), "limits.bodyBytes");
  await button("Remove big.log").click();
  await loseReply("**/chat");
  await send(chosen("a.log", "disk full"), "It is safe to send it again");
  await button("Send").click();
  await button("Remove a.log").waitFor({ state: "detached" });
  await button("a.log 9 B").waitFor();
  await expect.poll(() => heard).toEqual(["Hello", expect.stringContaining("disk full")]);
});
