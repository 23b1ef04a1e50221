import { describe, expect, it } from "vitest";
import { textOf, typedIn, withBrowser } from "./browser.ts";
import { keyOf, PEOPLE, startDesk } from "./desk.ts";

const open = withBrowser();
const [ann, lee, bob] = PEOPLE;

/** All that a tab shows or has stored. */
const allOf = (page) =>
  page.evaluate(() =>
    JSON.stringify([document.title, location.href, document.body.textContent, sessionStorage, localStorage]),
  );

/** Ann has a thread open, and a draft in its box. */
async function annAtWork(options) {
  const desk = await startDesk({ apiKeys: PEOPLE });
  await desk.as(ann.key).chat("secret title", { threadId: "secret-id" });
  const tab = await open(`${desk.url}/#/new`);
  await tab.signIn(ann.key, options);
  await tab.box.fill("secret new draft");
  await tab.page.getByRole("link", { name: /secret title/ }).click();
  await textOf(tab.main).toContain("Heard secret title.");
  await tab.box.fill("secret draft");
  const setKeys = (apiKeys) => {
    desk.write("belay.yaml", { auth: { apiKeys } });
    return desk.as(lee.key).post("/reload");
  };
  return { ...tab, desk, setKeys };
}

describe("all that a page holds belongs to one user", () => {
  it("leaves nothing for whoever signs in after a key was withdrawn", async () => {
    const { page, box, signIn, setKeys } = await annAtWork();
    await setKeys([lee, bob]);
    await page.getByLabel("API key").waitFor();
    expect(await page.title()).toBe("Sign in · Belay");
    await page.getByLabel("API key").fill(bob.key);
    await page.keyboard.press("Enter");
    await page.getByText("Who do you want to ask?").waitFor();
    expect(await box.inputValue()).toBe("");
    expect(await allOf(page)).not.toContain("secret");
    await page.getByLabel("Sign out").click();
    await signIn(bob.key);
  });

  it("keeps the draft and the place for the same user with a new key", async () => {
    const { box, signIn, setKeys } = await annAtWork();
    await setKeys([lee, { ...ann, key: keyOf("renewed") }]);
    await signIn(keyOf("renewed"));
    await typedIn(box).toBe("secret draft");
  });

  it("starts afresh when its key comes to stand for someone else", async () => {
    const { page, setKeys } = await annAtWork();
    await setKeys([lee, { ...bob, key: ann.key }]);
    await page.getByText("bob · globex").waitFor();
    await page.getByText("Who do you want to ask?").waitFor();
    expect(await allOf(page)).not.toContain("secret");
  });

  it.each([true, false])("signs every tab out, with remember: %s", async (remember) => {
    const { page, desk, button, newTab } = await annAtWork({ remember });
    const other = await newTab(desk.url);
    if (!remember) await other.signIn(ann.key);
    await other.button("Sign out").click();
    await button("Sign in").waitFor();
    await expect.poll(() => allOf(page)).not.toMatch(/secret|ann-/);
  });

  it("signs out a tab that was away from the console at the time", async () => {
    const { page, desk, button, newTab } = await annAtWork();
    await page.goto(`${desk.url}/healthz`);
    const other = await newTab(desk.url);
    await other.signIn(ann.key);
    await other.button("Sign out").click();
    await other.signIn(bob.key);
    await page.goBack();
    await button("Sign in").waitFor();
    await expect.poll(() => allOf(page)).not.toMatch(/secret|ann-/);
  });

  it("never shows one user's name and acts as another, when two stay signed in", async () => {
    const desk = await startDesk({ apiKeys: PEOPLE });
    const first = await open(desk.url);
    const second = await first.newTab();
    await second.page.getByLabel("API key").waitFor();
    await first.signIn(ann.key, { remember: true });
    await first.box.fill("secret draft");
    await second.signIn(bob.key, { remember: true });
    await first.page.getByText("bob · globex").waitFor();
    await typedIn(first.box).toBe("");
    expect(await allOf(first.page)).not.toContain("secret");
  });
});
