import { execFile } from "node:child_process";
import { readdir, readFile } from "node:fs/promises";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import { coded } from "../core/errors.ts";
import { percent } from "./tool.ts";

// systeminformation is not used here: it cuts a process's name out of its command line, and so can let an argument
// through. These are the kernel's names.

interface ProcessFigures {
  pid: number;
  name: string;
  /** Of one core. */
  cpuPercent: number;
  memoryBytes: number;
}

/** How long CPU use is watched for. */
export const SAMPLE_MS = 300;
/** Linux shows CPU time in hundredths of a second, whatever its clock. */
const TICK_MS = 10;

/** Empty if the process has ended, or is hidden from this user. */
const procFile = (pid: string, name: string): Promise<string> =>
  readFile(`/proc/${pid}/${name}`, "utf8").catch(() => "");

async function sample(pid: string): Promise<{ name: string; cpuMs: number; at: number } | undefined> {
  const [, name, rest] = /^\d+ \((.*)\) (.*)$/s.exec(await procFile(pid, "stat")) ?? [];
  if (name === undefined || rest === undefined) return undefined;
  const [user, system] = rest.split(" ").slice(11, 13);
  return { name, cpuMs: (Number(user) + Number(system)) * TICK_MS, at: performance.now() };
}

async function fromProc(signal: AbortSignal): Promise<ProcessFigures[]> {
  // One file at a time: a busy machine has more processes than this one may have open files.
  const earlier = new Map<string, Awaited<ReturnType<typeof sample>>>();
  for (const pid of await readdir("/proc")) if (/^\d+$/.test(pid)) earlier.set(pid, await sample(pid));
  await sleep(SAMPLE_MS, undefined, { signal });
  const list: ProcessFigures[] = [];
  for (const [pid, before] of earlier) {
    const now = await sample(pid);
    if (!before || !now) continue;
    const kibibytes = /^VmRSS:\s*(\d+)/m.exec(await procFile(pid, "status"))?.[1] ?? 0;
    const cpuPercent = percent(now.cpuMs - before.cpuMs, now.at - before.at);
    list.push({ pid: Number(pid), name: now.name, cpuPercent, memoryBytes: Number(kibibytes) * 1024 });
  }
  return list;
}

/** For macOS and the BSDs. */
async function fromPs(signal: AbortSignal): Promise<ProcessFigures[]> {
  const columns = ["pid", "pcpu", "rss", "ucomm"].flatMap((column) => ["-o", `${column}=`]);
  const options = { signal, env: { PATH: process.env.PATH, LC_ALL: "C" } };
  const { stdout } = await promisify(execFile)("ps", ["-A", ...columns], options).catch((error: unknown) => {
    throw coded(error, "internal", "Listing processes needs Linux or the ps command");
  });
  return Array.from(stdout.matchAll(/^ *(\d+) +([\d.]+) +(\d+) +(.*?) *$/gm), ([, pid, cpu, kibibytes, name = ""]) => ({
    pid: Number(pid),
    name,
    cpuPercent: Number(cpu),
    memoryBytes: Number(kibibytes) * 1024,
  }));
}

/** Every process that this user can see. On Linux it needs no `ps`, which small container images lack. */
export const listProcesses = process.platform === "linux" ? fromProc : fromPs;
