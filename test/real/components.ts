import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { accessSync, constants, statSync } from "node:fs";
import { type AddressInfo, createServer } from "node:net";
import { delimiter, join, resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

const NOBODY = 65534;
const isRoot = process.getuid?.() === 0;

function isProgram(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return statSync(path).isFile();
  } catch {
    return false;
  }
}

/**
 * The path of a program: from the variable `setting` if that is set, or else from PATH. The variable holds the
 * program's path, or the folder that it was installed into. `install` is the command that would install it.
 */
export function findProgram(name: string, { setting, install }: { setting: string; install: string }): string {
  const given = process.env[setting];
  const candidates = given
    ? [given, join(given, "bin", name), join(given, name)]
    : (process.env.PATH ?? "").split(delimiter).map((folder) => join(folder, name));
  const found = candidates.find(isProgram);
  if (found) return resolve(found);
  const where = given ? `at ${setting}=${given}` : "on PATH";
  throw new Error(`This suite needs ${name}, which is not ${where}. Install it (${install}) and set ${setting} to it.`);
}

/** A loopback port that was free a moment ago. */
export async function freePort(): Promise<number> {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address() as AddressInfo;
  await once(server.close(), "close");
  return port;
}

/** Spawn options for a program that refuses to run as root. Gives `folders` to the user that it will run as. */
export function unprivileged(...folders: string[]): { uid?: number; gid?: number } {
  if (!isRoot) return {};
  if (folders.length > 0) execFileSync("chown", ["-R", `${NOBODY}:${NOBODY}`, ...folders]);
  return { uid: NOBODY, gid: NOBODY };
}

export interface ProcessOptions {
  /** Text that the process prints once it is ready, or a check that is repeated until it gives something truthy. */
  ready: RegExp | (() => unknown);
  /** Added to this process's environment. */
  env?: Record<string, string | undefined>;
  cwd?: string;
  uid?: number;
  gid?: number;
  timeoutMs?: number;
}

export interface Started {
  pid: number;
  /** The end of what it has printed, on both streams. */
  output(): string;
  /** Ends the process and its children, by force if `signal` has not done it in 10 s. */
  stop(signal?: NodeJS.Signals): Promise<void>;
}

/** Starts a process and waits until it is ready. If it exits or takes too long, the error shows what it printed. */
export async function startProcess(program: string, args: string[], options: ProcessOptions): Promise<Started> {
  const { ready, env, timeoutMs = 180_000, ...rest } = options;
  const child = spawn(program, args, { ...rest, env: { ...process.env, ...env }, detached: true });
  await once(child, "spawn");
  const pid = child.pid as number;
  const exited = once(child, "exit");
  const running = () => child.exitCode === null && child.signalCode === null;

  let output = "";
  for (const stream of [child.stdout, child.stderr]) {
    stream.setEncoding("utf8").on("data", (text) => {
      output = (output + text).slice(-100_000);
    });
  }

  async function stop(signal: NodeJS.Signals = "SIGTERM"): Promise<void> {
    if (!running()) return;
    process.kill(-pid, signal);
    const force = setTimeout(() => process.kill(-pid, "SIGKILL"), 10_000);
    await exited;
    clearTimeout(force);
  }

  const isReady = async () => (ready instanceof RegExp ? ready.test(output) : ready());
  const deadline = Date.now() + timeoutMs;
  while (!(await isReady().catch(() => false))) {
    if (!running() || Date.now() > deadline) {
      const what = running() ? `was not ready within ${timeoutMs} ms` : "exited before it was ready";
      await stop("SIGKILL");
      throw new Error(`${program} ${what}. It printed:\n${output}`);
    }
    await sleep(100);
  }
  return { pid, output: () => output, stop };
}
