import { expect, it, vi } from "vitest";
import { provider } from "../models/provider.ts";
import { startService } from "../service.ts";
import { answers, projectWith } from "./provider.ts";

const { loaded, noting } = vi.hoisted(() => {
  const loaded: string[] = [];
  const noting = (name: string) => (load) => {
    loaded.push(name);
    return load();
  };
  return { loaded, noting };
});
vi.mock("../../src/agents/meter.ts", noting("meter"));
vi.mock("../../src/core/budget-check.ts", noting("check"));
vi.mock("../../src/host/unpriced-models.ts", noting("warnings"));
vi.mock("../../src/runs/spend-journal.ts", noting("journal"));
vi.mock("../../src/store/spend.ts", noting("store"));

it("loads the budget code only once there is a price or a budget", async () => {
  const { baseUrl } = await provider(answers());
  const useWith = async (files) => {
    const { chat, get } = await startService({ files });
    expect([(await chat("hi")).body.status, (await get("/kpi")).status]).toEqual(["completed", 200]);
  };
  await useWith(projectWith(baseUrl, {}, { price: undefined }));
  expect(loaded).toEqual([]);
  await useWith(projectWith(baseUrl, { tenantPerDay: { usd: 1 } }));
  expect(loaded.sort()).toEqual(["check", "journal", "meter", "store", "warnings"]);
});
