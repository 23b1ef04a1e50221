import { type Browser, type BrowserContextOptions, chromium, type Locator, type Page } from "playwright-core";
import { afterAll, beforeAll, expect, onTestFinished } from "vitest";
import { findProgram } from "../components.ts";

/** Playwright's own flags already keep Chromium from calling home. */
const FLAGS = ["--disable-gpu", "--disable-quic"];

/**
 * Starts Chromium for a file's tests, and gives the function that opens a page in it. A test fails if its page throws,
 * breaks its security policy, or asks any origin but its own and the `issuer` for anything.
 */
export function withBrowser() {
  let browser: Browser;
  beforeAll(async () => {
    const where = { setting: "BELAY_TEST_CHROMIUM", install: "apt-get install chromium" };
    browser = await chromium.launch({ executablePath: findProgram("chromium", where), args: FLAGS });
  });
  afterAll(() => browser?.close());

  return async (url: string, { issuer, ...options }: BrowserContextOptions & { issuer?: string } = {}) => {
    const context = await browser.newContext(options);
    const faults: string[] = [];
    context.setDefaultTimeout(60_000);
    context.on("weberror", (thrown) => faults.push(thrown.error().message));
    context.on("console", (line) => {
      if (line.type() === "error" && !line.text().startsWith("Failed to load resource")) faults.push(line.text());
    });
    context.on("request", (request) => {
      if (![new URL(url).origin, issuer].includes(new URL(request.url()).origin))
        faults.push(`asked for ${request.url()}`);
    });
    onTestFinished(async () => {
      await context.close();
      expect(faults).toEqual([]);
    });
    /** Another tab of the same browser. */
    const newTab = async (address = url) => {
      const page = await context.newPage();
      await page.goto(address);
      return tabOf(page);
    };
    return { ...(await newTab()), newTab };
  };
}

export const PHONE = { viewport: { width: 360, height: 700 }, isMobile: true, hasTouch: true };

function tabOf(page: Page) {
  const box = page.getByLabel("Message");
  const button = (name: string, within: Pick<Locator, "getByRole"> = page) =>
    within.getByRole("button", { name, exact: true });
  const say = async (message: string) => {
    await box.fill(message);
    await button("Send").click();
    await page.locator(".bubble", { hasText: message }).waitFor();
  };
  const signIn = async (key: string, { remember = false } = {}) => {
    await page.getByLabel("API key").fill(key);
    await page.getByLabel("Stay signed in").setChecked(remember);
    await button("Sign in").click();
    await page.locator(".shell").waitFor();
  };
  /** The next request that matches reaches the service, and its reply is lost. */
  const loseReply = (pattern: string) =>
    page.route(pattern, (route) => route.fetch().then(() => route.abort()), { times: 1 });
  /** Holds the next request that matches back. `held` resolves once it has been made. */
  const delay = async (pattern: string) => {
    const [made, released] = [gate(), gate()];
    const hold = async (route) => {
      made.open();
      await released.opened;
      await route.continue().catch(() => {});
    };
    await page.route(pattern, hold, { times: 1 });
    return { held: made.opened, release: released.open };
  };
  return { page, main: page.getByRole("main"), box, button, say, signIn, loseReply, delay };
}

export const typedIn = (locator: Locator) => expect.poll(() => locator.inputValue());

/** Asserts on whether a person can see the element's middle, without scrolling. */
export const inView = (locator: Locator) =>
  expect.poll(() =>
    locator.evaluate((element) => {
      const { x, y, width, height } = element.getBoundingClientRect();
      return element.contains(document.elementFromPoint(x + width / 2, y + height / 2));
    }),
  );

/** Asserts on an element's text as it is shown, until the assertion holds. */
export const textOf = (locator: Locator) =>
  expect.poll(async () => (await locator.allInnerTexts()).join("\n").replace(/\s+/g, " "));

/** Something for a model or a tool to wait at, until the test opens it. */
export function gate() {
  let open = (_value?: string) => {};
  const opened = new Promise<string | undefined>((resolve) => {
    open = resolve;
  });
  onTestFinished(() => open());
  return { open, opened };
}
