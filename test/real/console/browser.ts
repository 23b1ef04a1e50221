import { type Browser, type BrowserContextOptions, chromium, type Locator } from "playwright-core";
import { afterAll, beforeAll, expect, onTestFinished } from "vitest";
import { findProgram } from "../components.ts";

/** Playwright's own flags already keep Chromium from calling home. */
const FLAGS = ["--disable-gpu", "--disable-quic"];

/**
 * Starts Chromium for a file's tests, and gives the function that opens a page in it. A test fails if its page throws,
 * breaks its security policy, or asks any other origin for anything.
 */
export function withBrowser() {
  let browser: Browser;
  beforeAll(async () => {
    const where = { setting: "BELAY_TEST_CHROMIUM", install: "apt-get install chromium" };
    browser = await chromium.launch({ executablePath: findProgram("chromium", where), args: FLAGS });
  });
  afterAll(() => browser?.close());

  return async (url: string, options: BrowserContextOptions = {}) => {
    const context = await browser.newContext(options);
    const page = await context.newPage();
    const faults: string[] = [];
    page.setDefaultTimeout(60_000);
    page.on("pageerror", (error) => faults.push(error.message));
    page.on("console", (line) => {
      if (line.type() === "error" && !line.text().startsWith("Failed to load resource")) faults.push(line.text());
    });
    page.on("request", (request) => {
      if (new URL(request.url()).origin !== new URL(url).origin) faults.push(`asked for ${request.url()}`);
    });
    onTestFinished(async () => {
      await context.close();
      expect(faults).toEqual([]);
    });
    await page.goto(url);
    const button = (name: string, within: Pick<Locator, "getByRole"> = page) =>
      within.getByRole("button", { name, exact: true });
    const say = async (message: string) => {
      await page.getByLabel("Message").fill(message);
      await page.keyboard.press("Enter");
      await page.locator(".bubble", { hasText: message }).waitFor();
    };
    return { page, main: page.getByRole("main"), button, say };
  };
}

/** Asserts on an element's text as it is shown, until the assertion holds. */
export const textOf = (locator: Locator) =>
  expect.poll(async () => (await locator.allInnerTexts()).join("\n").replace(/\s+/g, " "));

/** Something for a model or a tool to wait at, until the test opens it. */
export function gate() {
  let open = () => {};
  const opened = new Promise<void>((resolve) => {
    open = resolve;
  });
  onTestFinished(open);
  return { open, opened };
}
