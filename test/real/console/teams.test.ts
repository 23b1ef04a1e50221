import { readFileSync } from "node:fs";
import { testMcpServer } from "belay/testing";
import { expect, it, onTestFinished } from "vitest";
import { startIssuer } from "../../issuer.ts";
import { spawnService } from "../../process.ts";
import { projectFolder, startService } from "../../service.ts";
import { freePort } from "../components.ts";
import { textOf, typedIn, withBrowser } from "./browser.ts";
import { keyOf, PEOPLE, startDesk } from "./desk.ts";

const open = withBrowser();

async function logIn({ page, button }, name: string) {
  await button("Continue with single sign-on").click();
  await page.getByLabel("Name", { exact: true }).fill(name);
  await button("Log in").click();
}

it("takes a team from a shared thread through two approvals and a kill to the auditor's record", {
  timeout: 180_000,
}, async () => {
  const server = await testMcpServer({
    tools: { wipe: { description: "Wipes the cache.", destructive: true, run: () => "wiped" } },
  });
  onTestFinished(() => server.stop());
  const issuer = await startIssuer({ ann: ["sre"], bob: ["sre"], lea: ["leads"], audrey: ["audit"] });
  const port = await freePort();
  const url = `http://127.0.0.1:${port}`;
  issuer.register(url);
  const roleMap = { sre: "on-call", leads: "lead", audit: "auditor" };
  const apiKeys = [{ key: keyOf("lou"), tenant: "acme", user: "lou", roles: ["lead"] }];
  const ops = { ...server.entry, approverRole: "lead", approvers: 2, selfApproval: false };
  const { dir } = projectFolder({
    "belay.yaml": { auth: { oidc: { ...issuer.settings, roleMap }, apiKeys } },
    "mcp-config/ops.json": { mcpServers: { ops } },
    "experts/fixer.yaml": { name: "fixer", prompt: "Fix it.", mcpServers: ["ops"] },
  });
  const service = await spawnService(dir, {}, port);
  const arrive = async (name: string, route: string) => {
    const tab = await open(`${url}/#/${route}`, { issuer: issuer.url });
    await (name === "lou" ? tab.signIn(keyOf(name)) : logIn(tab, name));
    return tab;
  };

  const ann = await arrive("ann", "new/fixer");
  await ann.say("The cache looks stale");
  await ann.button("Share this thread").click();
  await ann.page.getByLabel("People with certain roles").check();
  await ann.page.getByLabel("Roles, with commas").fill("on-call");
  await ann.button("Save").click();
  await ann.button("Rename this thread").click();
  await ann.page.getByLabel("Title").fill("Checkout outage");
  await ann.button("Save").click();
  await ann.page.getByRole("dialog").waitFor({ state: "detached" });
  await ann.box.fill("Going to bed.");
  await ann.button("Add as a note, which starts no run").click();
  await typedIn(ann.box).toBe("");

  const bob = await arrive("bob", "new");
  await bob.page.getByLabel("Search threads").fill("stale CACHE");
  await bob.page.getByRole("link", { name: /Checkout outage/ }).click();
  await textOf(bob.main).toMatch(/ann The cache looks stale.*Note from ann.*Going to bed\./);
  expect(await bob.button("Delete this thread").count()).toBe(0);
  await bob.say("ops__wipe");
  await textOf(ann.main).toMatch(/bob ops__wipe.*0 of 2 approvals/);

  const lea = await arrive("lea", "inbox");
  await textOf(lea.main).toMatch(/Wipes the cache.*What bob asked ops__wipe/);
  await lea.button("Approve").click();
  await textOf(bob.main).toContain("1 of 2 approvals Approved by lea.");
  await service.kill();
  await spawnService(dir, {}, port);
  expect(server.calls).toEqual([]);

  const lou = await arrive("lou", "inbox");
  await textOf(lou.main).toContain("Approved by lea.");
  await lou.button("Approve").click();
  for (const { main } of [lea, lou]) await textOf(main).toContain("The call was sent. ok");
  await textOf(ann.main).toMatch(/Approved by lea, lou.*wiped/);
  await ann.button("Delete this thread").click();
  await ann.button("Delete").click();
  await textOf(bob.main).toContain("This thread was deleted");

  const audrey = await arrive("audrey", "writes");
  await textOf(audrey.main).toMatch(/ops__wipe ok.*Asked by bob\. Approved by lea, lou\./);
  const [download] = await Promise.all([audrey.page.waitForEvent("download"), audrey.button("Download CSV").click()]);
  expect(readFileSync(await download.path(), "utf8")).toContain('"bob","lea, lou","fixer","ops","ops__wipe"');
  expect(server.calls).toHaveLength(1);
});

it("renews a session while the page is open, ends it on sign-out, and says why a sign-in was refused", async () => {
  const issuer = await startIssuer({ ann: [] }, { tokenSeconds: 2 });
  const { url, as } = await startService({ auth: { oidc: issuer.settings } });
  issuer.register(url);
  const tab = await open(`${url}/#/kpi`, { issuer: issuer.url });
  await logIn(tab, "nobody");
  await textOf(tab.main).toContain("access_denied");
  await logIn(tab, "ann");
  await tab.page.getByText("ann · acme").waitFor();
  expect(tab.page.url()).toBe(`${url}/#/kpi`);
  await expect.poll(() => issuer.renewals).toBeGreaterThan(1);
  const key = await tab.page.evaluate(() => sessionStorage.getItem("belay.key"));
  expect((await as(key).get("/me")).status).toBe(200);
  await tab.page.getByLabel("Sign out").click();
  await expect.poll(async () => (await as(key).get("/me")).status).toBe(401);
});

it("lists mine, shared and waiting, keeps the asker from approving, and settles a write", async () => {
  const [ann, lee] = PEOPLE;
  const tools = {
    write: { timeoutMs: 20, run: () => new Promise(() => {}) },
    wipe: { approval: { approvers: 2, selfApproval: false }, run: () => "" },
  };
  const desk = await startDesk({ apiKeys: PEOPLE, tools });
  await desk.as(lee.key).chat("write <b>logs</b>", { shared: true });
  await desk.as(ann.key).chat("private");
  const { page, main, button, say, signIn } = await open(desk.url);
  await signIn(ann.key);
  await page.getByLabel("Share this thread with everyone in acme").check();
  await say("wipe it");
  await textOf(main).toContain("You asked for this, so others must approve it.");
  expect(await button("Approve").count()).toBe(0);
  const titles = page.locator(".threads a [title]:not(time)");
  for (const [view, shown] of Object.entries({
    Mine: "wipe it private",
    Shared: "wipe it write <b>logs</b>",
    Waiting: "wipe it",
  })) {
    await button(view).click();
    await textOf(titles).toBe(shown);
  }

  await page.getByRole("link", { name: "Writes" }).click();
  await page.getByLabel("Outcome").selectOption("ok");
  await textOf(main).toContain("No write matches");
  await page.getByLabel("Outcome").selectOption("unknown");
  await button("Settle").click();
  await page.getByLabel("Note (optional)").fill("<i>Checked</i>");
  await page.reload();
  await button("Settle").click();
  await button("It did not happen").click();
  await textOf(main).toContain("ann found that it did not happen <i>Checked</i>");
});
