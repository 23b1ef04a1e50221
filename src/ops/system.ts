import { availableParallelism, cpus, hostname, loadavg, uptime } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import { z } from "zod";
import { listProcesses, SAMPLE_MS } from "./processes.ts";
import { limit, listing, type OpsTool, opsTool, percent } from "./tool.ts";

function cpuTimes(): { busy: number; all: number } {
  const total = { busy: 0, all: 0 };
  for (const { times } of cpus()) {
    const busy = times.user + times.nice + times.sys + times.irq;
    total.busy += busy;
    total.all += busy + times.idle;
  }
  return total;
}

const cpu = opsTool({
  name: "cpu",
  description: "CPU usage and load average of this machine (host): how busy its processor cores are, and its uptime.",
  input: {},
  async run(_input, signal) {
    const before = cpuTimes();
    await sleep(SAMPLE_MS, undefined, { signal });
    const after = cpuTimes();
    const [oneMinute, fiveMinutes, fifteenMinutes] = loadavg().map((load) => Math.round(load * 100) / 100);
    return {
      host: hostname(),
      cores: availableParallelism(),
      usedPercent: percent(after.busy - before.busy, after.all - before.all),
      loadAverage: { oneMinute, fiveMinutes, fifteenMinutes },
      uptimeSeconds: Math.round(uptime()),
    };
  },
});

const memory = opsTool({
  name: "memory",
  description: "Memory (RAM) and swap of this machine (host): total, used and available. Caches count as available.",
  input: {},
  async run() {
    const { total, available, swaptotal, swapused } = await (await import("systeminformation/mem")).mem();
    const allowed = process.constrainedMemory();
    return {
      totalBytes: total,
      usedBytes: total - available,
      availableBytes: available,
      usedPercent: percent(total - available, total),
      swapTotalBytes: swaptotal,
      swapUsedBytes: swapused,
      ...(allowed > 0 && allowed < total && { containerLimitBytes: allowed }),
    };
  },
});

const disks = opsTool({
  name: "disks",
  description: "Disk space of this machine (host): size, used and free storage of each file system, fullest first.",
  input: { limit: limit(20) },
  async run(input) {
    const mounted = (await (await import("systeminformation/fs-size")).fsSize())
      .filter(({ size }) => size > 0)
      .map(({ mount, type, size, used, available }) => ({
        mount,
        type,
        totalBytes: size,
        usedBytes: used,
        availableBytes: available,
        // As df counts it: blocks that are kept for root are neither used nor available.
        usedPercent: percent(used, used + available),
      }))
      .sort((a, b) => b.usedPercent - a.usedPercent);
    return listing("disks", mounted, input.limit);
  },
});

const processes = opsTool({
  name: "processes",
  description:
    "Top processes running on this machine (host): which are using the most CPU or memory. Names only, no command lines.",
  input: { sort_by: z.enum(["cpu", "memory"]).default("cpu"), limit: limit(10) },
  async run(input, signal) {
    const all = (await listProcesses(signal)).sort((a, b) => b.memoryBytes - a.memoryBytes);
    if (input.sort_by === "cpu") all.sort((a, b) => b.cpuPercent - a.cpuPercent);
    return listing("processes", all, input.limit);
  },
});

/** The machine that this process runs on. */
export const systemTools: OpsTool[] = [cpu, memory, disks, processes];
