import { expect, it } from "vitest";
import { plan } from "../../harness.ts";
import { startIssuer } from "../../issuer.ts";
import { alert, clientsAt, ended, group, onCallOptions, startAlone, startOnCall } from "../../on-call/harness.ts";
import { startService } from "../../service.ts";
import { keyOf } from "../../teams/team.ts";
import { textOf, typedIn, withBrowser } from "./browser.ts";

const open = withBrowser();
const RESTART = plan([{ name: "restart" }]);

async function signedIn(user: string, address: string) {
  const tab = await open(address);
  await tab.signIn(keyOf(user));
  return tab;
}

it("follows a notice's link through sign-in, shows alerts as text, and keeps up with the incident", async () => {
  const { send, receiver } = await startOnCall(startAlone, { publicUrl: undefined, trigger: { prompt: RESTART } });
  const annotations = { summary: "<b>91%</b> [full](https://example.com)" };
  const disk = alert("DiskFull", { annotations, generatorURL: "https://example.com/graph" });
  await send(group("g", disk));
  const [notice] = await receiver.has(1);
  const { page, main, button } = await signedIn("ann", notice.data.url);
  const bar = page.locator(".trigger-bar");
  await textOf(bar).toBe("Begun by the trigger alerts firing");
  await textOf(main.locator(".alerts")).toMatch(/DiskFull firing .*severity: critical.*<b>91%<\/b> \[full\].*\/graph/);
  expect(await main.locator(".alerts :is(a, b)").count()).toBe(0);
  await textOf(main).not.toContain("<alerts");

  // The second group joins the run that waits behind the approval.
  await send(group("g", disk, alert("Slow")));
  await textOf(main.locator(".in-queue")).toContain("Slow is bad");
  await send(group("g", disk, ...["A", "B", "C", "Last"].map((name) => alert(name))));
  await main.getByText("1 more alert").click();
  await textOf(main.locator(".in-queue")).toMatch(/Slow is bad.*Last is bad/);
  await send(group("g", ended("DiskFull")));
  await textOf(bar).toContain("resolved");
  await textOf(main.locator(".note")).toContain("The incident has resolved.");
  await button("Approve").click();
  await textOf(main).toMatch(/restart ran \(1\).*Slow is bad.*4 alerts.*Approval needed/);
});

it("takes a role's holder from a notice to the inbox through single sign-on", async () => {
  const issuer = await startIssuer({ lea: ["leads"] });
  const { options, receiver, done } = await onCallOptions({
    publicUrl: undefined,
    entry: { approverRole: "lead" },
    trigger: { prompt: plan([{ name: "ops__drop" }]), shared: ["on-call"], notify: [] },
  });
  options.auth.oidc = { ...issuer.settings, roleMap: { leads: "lead" } };
  options.notifiers.hook.approvalsFor = ["lead"];
  const { url } = await startService(options);
  issuer.register(url);
  await clientsAt([url]).send(group("g", alert("DiskFull")));
  const [notice] = await receiver.has(1);
  const { page, button } = await open(notice.data.url, { issuer: issuer.url });
  await button("Continue with single sign-on").click();
  await page.getByLabel("Name", { exact: true }).fill("lea");
  await button("Log in").click();
  await button("Approve").click();
  expect(page.url()).toBe(`${url}/#/inbox`);
  await expect.poll(() => done).toEqual(["drop"]);
});

it("lists incidents, and starts the investigation of one that has no run", async () => {
  const { send, urls, reaches, model } = await startOnCall(startAlone, {
    trigger: { prompt: RESTART, maxRunsPerHour: 1 },
  });
  await reaches("interrupted", await send(group("a", alert("DiskFull"))));
  for (const body of [group("b", alert("Slow")), group("c", alert("Old")), group("c", ended("Old"))]) await send(body);
  const { page, main, button, loseReply } = await signedIn("eve", `${urls[0]}/#/incidents`);
  const list = (name: string) => main.getByRole("region", { name });
  await textOf(list("Firing")).toMatch(
    /Slow is bad firing not investigated.*DiskFull is bad firing waits for a person/,
  );
  await textOf(list("Resolved")).toContain("Old is bad resolved");
  await textOf(page.getByRole("navigation", { name: "Pages" })).toMatch(/Incidents 2 firing(?!.*Triggers)/);
  await main.getByLabel("Investigation").selectOption("waits for a person");
  await textOf(main.getByRole("link")).toBe("DiskFull: DiskFull is bad");
  await main.getByLabel("Trigger").fill("another");
  await textOf(main).toContain("No incident matches");
  await page.goto(`${urls[0]}/#/triggers`);
  await textOf(main).toContain("for operators and admins");

  await main.getByRole("link", { name: "See the incidents" }).click();
  await main.getByRole("link", { name: "Slow is bad" }).click();
  await textOf(main.locator(".note")).toMatch(/No run was started.*Slow is bad/);
  await loseReply("**/chat");
  await button("Start the investigation").click();
  await textOf(main).toMatch(/eve .*Approval needed/);
  expect(await button("Start the investigation").count()).toBe(0);
  expect(JSON.stringify(model.requests.at(-1).messages)).toContain("Slow is bad");
});

it("shows an operator what came in and what failed to go out, and retries it", async () => {
  const morning = { type: "schedule", expert: "probe", prompt: "Hi", cron: "0 8 1 1 *", timezone: "Asia/Tokyo" };
  const { send, post, urls, receiver } = await startOnCall(startAlone, {
    trigger: { match: { severity: "critical" } },
    triggers: { morning },
  });
  receiver.answer = () => 410;
  await send(group("a", alert("Mild", { labels: { alertname: "Mild" } })));
  for (let copy = 0; copy < 51; copy++) await send(group("b", alert("DiskFull")));
  await post({}, { key: "wrong" });
  const { page, main, button } = await signedIn("root", `${urls[0]}/#/triggers`);
  const card = (name: string) => main.getByRole("region", { name });
  const rows = main.getByRole("listitem");
  await textOf(card("Trigger alerts")).toContain("started a run: 1 repeat: 50 did not match: 1 wrong secret: 1");
  await textOf(card("Trigger morning")).toMatch(/Asia\/Tokyo. The next slot is Jan 1, \d+, 8:00/);
  await textOf(rows.first()).toMatch(/wrong secret .*refused.* The bearer token is not the trigger's secret/);
  await button("Show older entries").click();
  await expect.poll(() => rows.count()).toBe(53);
  await main.getByRole("link", { name: "did not match: 1" }).click();
  await textOf(rows).toMatch(/^alerts did not match .* 1 did not fit match: Mild: Mild is bad$/);
  await page.reload();
  await typedIn(main.getByLabel("Outcome")).toBe("no_match");

  await card("Notifier hook").getByRole("link", { name: "1 failed" }).click();
  await textOf(rows).toMatch(/hook failed A run ended .*HTTP 410.*gave up after 1 attempt/);
  receiver.answer = () => 204;
  await button("Retry now").press("Enter");
  await receiver.has(1);
  await main.getByLabel("Status").selectOption("sent");
  await textOf(rows).toContain("after 2 attempts");

  const stranger = await signedIn("stranger", `${urls[0]}/#/triggers`);
  await textOf(stranger.main).toMatch(/Your tenant has no triggers.*type: alertmanager.*belay trigger test/);
});
