import { spawn } from "node:child_process";
import { once } from "node:events";
import { statfsSync } from "node:fs";
import { availableParallelism, totalmem } from "node:os";
import { expect, it, onTestFinished } from "vitest";
import { opsClient } from "./client.ts";

it("reports this machine's memory", async () => {
  const memory = await (await opsClient("system")).call("memory");
  expect(memory.totalBytes).toBe(totalmem());
  expect(memory.usedBytes).toBeGreaterThan(0);
  expect(memory.usedPercent).toBeCloseTo((100 * memory.usedBytes) / totalmem(), 0);
});

it("reports the root file system as the kernel does", async () => {
  const { disks } = await (await opsClient("system")).call("disks", { limit: 200 });
  const root = disks.find((disk) => disk.mount === "/");
  const { blocks, bavail, bsize } = statfsSync("/");
  expect(root.totalBytes / (blocks * bsize)).toBeCloseTo(1, 2);
  expect(root.availableBytes / root.totalBytes).toBeCloseTo(bavail / blocks, 1);
});

it("sees a busy process, and nothing of its command line", async () => {
  const spin = "console.log('ready'); for (const end = Date.now() + 30_000; Date.now() < end; );";
  const busy = spawn(process.execPath, ["-e", spin, "token/hunter2"], { argv0: "job hunter2/hunter2" });
  onTestFinished(() => void busy.kill("SIGKILL"));
  await once(busy.stdout, "data");
  const { call } = await opsClient("system");

  const [cpu, { processes }] = await Promise.all([call("cpu"), call("processes", { limit: 200 })]);
  expect(cpu.cores).toBe(availableParallelism());
  expect(cpu.usedPercent).toBeGreaterThan(0);
  const seen = processes.find((each) => each.pid === busy.pid);
  expect(seen.cpuPercent).toBeGreaterThan(0);
  expect(seen.memoryBytes).toBeGreaterThan(10_000_000);
  expect(JSON.stringify(processes)).not.toContain("hunter2");
});

it("lists the largest processes first when asked", async () => {
  const { processes } = await (await opsClient("system")).call("processes", { sort_by: "memory", limit: 2 });
  expect(processes).toHaveLength(2);
  expect(processes[0].memoryBytes).toBeGreaterThanOrEqual(processes[1].memoryBytes);
});
