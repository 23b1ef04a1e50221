import { spawn } from "node:child_process";
import { once } from "node:events";
import { fileURLToPath } from "node:url";
import { expect, onTestFinished } from "vitest";

export const MAIN = fileURLToPath(new URL("../../dist/cli/main.js", import.meta.url));
const AS_TERMINAL = new URL("as-terminal.mjs", import.meta.url).href;

interface Options {
  cwd?: string;
  env?: Record<string, string>;
  terminal?: boolean;
}

/** Starts the built command, with none of this process's settings. It is ended with the test. */
export function start(args: string[], { cwd, env, terminal }: Options = {}) {
  const child = spawn(process.execPath, [...(terminal ? ["--import", AS_TERMINAL] : []), MAIN, ...args], {
    cwd,
    env: { PATH: process.env.PATH, NODE_NO_WARNINGS: "1", ...(terminal && { NO_COLOR: "1" }), ...env },
  });
  const seen = { stdout: "", stderr: "", screen: "" };
  for (const name of ["stdout", "stderr"] as const) {
    child[name].setEncoding("utf8").on("data", (text) => {
      seen[name] += text;
      seen.screen += text;
    });
  }
  child.stdin.on("error", () => {});
  const ended = once(child, "close").then(([code]) => ({ ...seen, code }));
  onTestFinished(async () => {
    child.kill("SIGKILL");
    await ended;
  });

  // The two pipes may be read in either order, so each has its own place.
  const read = { stdout: 0, stderr: 0 };
  /** Waits for `text` to be printed after what was last waited for. */
  const sees = async (text: string, stream: keyof typeof read = "stderr") => {
    await expect.poll(() => seen[stream].slice(read[stream]), { timeout: 40_000 }).toContain(text);
    read[stream] = seen[stream].indexOf(text, read[stream]) + text.length;
  };
  const answer = async (prompt: string, keys: string) => {
    await sees(prompt);
    child.stdin.write(keys);
  };
  return { child, seen, ended, sees, answer };
}

/** Runs the command to its end. */
export function belay(args: string[], { input = "", ...options }: Options & { input?: string } = {}) {
  const { child, ended } = start(args, options);
  child.stdin.end(input);
  return ended;
}

/** `belay serve` on a free port, once it listens. */
export async function serving(cwd: string, ...args: string[]) {
  const service = start(["serve", "--port", "0", ...args], { cwd });
  await service.sees("Experts:", "stdout");
  return { ...service, url: /listening on (\S+)/.exec(service.seen.stdout)?.[1] ?? "" };
}

export const yamlExpert = (name: string, ...mcpServers: string[]) => ({ name, prompt: "Help.", mcpServers });
