import { expect, test } from "vitest";
import { listen } from "../listen.ts";
import { faulty } from "../mcp/servers.ts";
import { HOOK_SECRET, SECRET } from "../on-call/harness.ts";
import { projectFolder } from "../service.ts";
import { keyOf } from "../teams/team.ts";
import { belay, yamlExpert } from "./binary.ts";

const alerts = { type: "alertmanager", expert: "probe", secret: SECRET, notify: ["hook"] };
const webhook = (url: string) => ({ type: "webhook", url, secret: HOOK_SECRET });
const matching = (...patterns: RegExp[]) => patterns.map((pattern) => expect.stringMatching(pattern));

/** The doctor's lines about triggers, notifiers and their addresses. */
async function examine(settings: object, files = {}) {
  const { dir } = projectFolder({ "belay.yaml": settings, "experts/probe.yaml": yamlExpert("probe"), ...files });
  const { code, stdout } = await belay(["doctor", "--json"], { cwd: dir });
  const lines = JSON.parse(stdout)
    .checks.filter(({ subject }) => /^(trigger |notifier |publicUrl|allowedHosts)/.test(subject))
    .map(({ status, subject, detail, fix }) => `${status} ${subject}: ${detail} => ${fix}`);
  return { code, stdout, lines };
}

test("passes sound triggers, and reaches a webhook without a request", async () => {
  const requests = [];
  const receiver = await listen((req, res) => res.end(String(requests.push(req.url))));
  const { entry } = await faulty({ tools: { "db.scale": { destructive: true, run: () => "" } } });
  const morning = { type: "schedule", expert: "probe", prompt: "Hi", cron: "0 8 * * 1", timezone: "Europe/Oslo" };
  const { code, lines } = await examine(
    {
      localRoles: ["sre"],
      triggers: {
        alerts: { ...alerts, roles: ["sre"], shared: ["sre"], autoApprove: ["db.scale", "ops__*"] },
        morning: { ...morning, roles: ["sre"], notify: ["hook"] },
      },
      notifiers: { hook: webhook(receiver.url) },
    },
    {
      "experts/probe.yaml": { ...yamlExpert("probe"), tools: [{ expert: "fixer" }] },
      "experts/fixer.yaml": yamlExpert("fixer", "ops"),
      "mcp-config/s.json": { ops: { ...entry, roles: ["sre"] } },
    },
  );
  expect(lines).toEqual(
    matching(
      /^ok trigger alerts: .* at http:\/\/127.0.0.1:8787\/api\/v1\/triggers\/alerts /,
      /^ok trigger morning: asks probe next on Mon \S+ 08:00:00 Europe\/Oslo/,
      /^ok notifier hook: .* takes connections/,
    ),
  );
  expect({ code, requests }).toEqual({ code: 0, requests: [] });
});

test("names each mistake with its fix, and no secret", async () => {
  const gone = await listen(() => {});
  await gone.stop();
  const plain = await listen(() => {});
  const { entry } = await faulty({ tools: { scale: { destructive: true, run: () => "" } } });
  const { code, lines, stdout } = await examine(
    {
      host: "0.0.0.0",
      auth: { apiKeys: [{ key: keyOf("ann"), tenant: "acme", user: "ann", roles: ["sre"] }] },
      triggers: {
        alerts: {
          ...alerts,
          tenant: "acme",
          notify: [],
          secret: "a-secret",
          shared: ["sre", "oncall"],
          autoApprove: ["scael"],
        },
        lost: { ...alerts, expert: "bare", secret: "a long and spaced-secret" },
      },
      notifiers: { hook: webhook(`${gone.url}/url-secret`), tls: webhook(plain.url.replace("http", "https")) },
    },
    {
      "experts/probe.yaml": yamlExpert("probe", "ops", "guarded", "theirs", "personal"),
      "experts/bare.yaml": yamlExpert("bare"),
      "mcp-config/s.json": {
        ops: entry,
        guarded: { ...entry, roles: ["dba"] },
        theirs: { ...entry, tenants: ["globex"] },
        personal: { ...entry, auth: { type: "forward" } },
      },
    },
  );
  expect(lines).toEqual(
    matching(
      /^ok trigger alerts/,
      /^note trigger alerts: .*fewer than 16 .* => Make one/,
      /^note trigger alerts: has no notifier.* => Add one/,
      /^note trigger alerts: shares its threads with "oncall", which nobody .* => .*--roles oncall/,
      /^note trigger alerts: cannot use the server guarded, .*"dba" => .*trigger's "roles"/,
      /^note trigger alerts: cannot use the server theirs, .*tenant "acme"/,
      /^note trigger alerts: cannot use the server personal, .*caller's own token/,
      /^note trigger alerts: autoApprove has "scael", which matches none/,
      /^ok trigger lost/,
      /^fail trigger lost: its secret has a space/,
      /^note trigger lost: nobody belongs to its tenant "local"/,
      /^fail notifier hook: .*cannot be reached: .*ECONNREFUSED.* => Start the receiver/,
      /^fail notifier tls: https:.*cannot be reached/,
      /^note notifier tls: will hear of nothing/,
      /^note publicUrl: .*http:\/\/0.0.0.0:8787/,
    ),
  );
  expect(stdout).not.toMatch(/-secret/);
  expect(code).toBe(1);
});

test.each([
  [{ publicUrl: "https://belay.example.com" }, [/^note allowedHosts: lacks belay.example.com.*403/]],
  [{ publicUrl: "https://belay.example.com", allowedHosts: ["belay.example.com"] }, []],
  [{ host: "0.0.0.0", allowUnauthenticated: true }, [/^note allowedHosts: is empty.*403/]],
])("knows which Host names a service without authentication refuses: %j", async (settings, expected) => {
  const { lines } = await examine({ ...settings, triggers: { alerts: { ...alerts, notify: [] } } });
  expect(lines.filter((line) => !line.includes("trigger alerts"))).toEqual(matching(...expected));
});
