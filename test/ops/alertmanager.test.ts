import { expect, it } from "vitest";
import { listen } from "../listen.ts";
import { opsClient } from "./client.ts";

it("names the alerts that did not fit, and lets no long expression crowd out the others", async () => {
  const alerts = Array.from({ length: 10 }, (_, n) => ({
    labels: { alertname: `Alert${n}` },
    startsAt: "2026-01-01T00:00:00Z",
    generatorURL: `http://prometheus/graph?g0.expr=${"x".repeat(50_000)}`,
    status: { state: "active" },
  }));
  const { url } = await listen((_request, response) => response.end(JSON.stringify(alerts)));
  const { call } = await opsClient("alertmanager", { env: { ALERTMANAGER_URL: url } });
  const { shown, commonest } = await call("alerts.list");
  expect(shown).toMatch(/^1 to 5 of 10/);
  expect(commonest).toHaveLength(10);
});
