import type { ChildProcess } from "node:child_process";
import { once } from "node:events";
import { existsSync } from "node:fs";
import type { Readable } from "node:stream";
import { getDefaultEnvironment } from "@modelcontextprotocol/client/stdio";
import spawn from "cross-spawn";
import { waitAtMost } from "../../util/abort.ts";
import { encodeJson } from "../../util/json-text.ts";
import { Failure, tooLarge } from "../failure.ts";
import { deliver, ENVELOPE_CHARS, type MessageEvents, reportIfReply } from "./messages.ts";
import type { OpenTransport } from "./transport.ts";

const STDERR_LINES = 6;
const MAX_STDERR_LINE = 64 * 1024;
const GRACE_MS = 500;
const HAS_GROUPS = process.platform !== "win32";

const running = new Set<ChildProcess>();
process.on("exit", () => {
  for (const child of running) signalGroup(child, "SIGKILL");
});

/** An exit is reported with the last lines of stderr. These lines are left out, since they would crowd out the cause. */
const STACK_TRACE = /^\s+(at |File ")|^[\s^~}]*$|^Node\.js v\d/;

/** Runs the server in a process group of its own, so that what `npx` or `sh -c` started ends with it. */
export const openStdio: OpenTransport = async (settings, events) => {
  const { entry, secrets, log, maxMessageBytes } = settings;
  const { command, args = [], cwd } = entry;
  if (!command) throw new Failure("refused", 'has no "command" and no "url"');
  if (entry.auth) throw new Failure("refused", 'is a command, which cannot use "auth": pass its secrets in "env"');
  const child = spawn(command, args, { cwd, env: { ...getDefaultEnvironment(), ...entry.env }, detached: HAS_GROUPS });
  await once(child, "spawn").catch(({ code }: NodeJS.ErrnoException) => {
    const missing =
      cwd && !existsSync(cwd) ? `there is no folder "${cwd}"` : `"${secrets.quote(command)}" was not found`;
    throw new Failure("unreachable", `could not be started: ${code === "ENOENT" ? missing : code}`, { step: "spawn" });
  });
  running.add(child);
  const exited = new Promise((resolve) => child.once("exit", resolve));
  const drained = new Promise((resolve) => child.once("close", resolve));
  const { stdin, stdout, stderr } = child;
  if (!stdin || !stdout || !stderr) throw new Failure("unreachable", "could not be started: no pipes were left");
  child.on("error", (error) => log.warn({ error: error.message }, "[MCP] the server's process failed"));

  let lastLines: string[] = [];
  let isQuiet = settings.isRoutineRetry;
  readLines(stderr, MAX_STDERR_LINE, (line) => {
    if (!line.trim()) return;
    if (!STACK_TRACE.test(line)) lastLines = [...lastLines, secrets.quote(line)].slice(-STDERR_LINES);
    log[isQuiet ? "debug" : "info"]({ stderr: secrets.hide(line) }, "[MCP] the server wrote to stderr");
  });
  const output: MessageEvents = {
    ...events,
    message(message) {
      isQuiet = false;
      events.message(message);
    },
  };
  readLines(
    stdout,
    maxMessageBytes,
    (line) => deliver(line, settings, output),
    (start) => {
      log.warn({ maxMessageBytes }, "[MCP] skipped a line over the limit");
      reportIfReply(start, tooLarge(maxMessageBytes), events);
    },
  );

  const broken = new Promise((resolve) => {
    stdin.on("error", resolve);
    stdout.on("close", resolve);
  });
  const ended = Promise.race([exited, broken]).then(async () => {
    events.lost(new Failure("unreachable", "has exited"));
    await waitAtMost(drained, GRACE_MS);
    const how = child.signalCode ?? child.exitCode;
    const said = lastLines.length > 0 ? `; its last output was: ${lastLines.join(" | ")}` : "";
    events.closed(new Failure("cut", `${how === null ? "closed its pipes" : `exited (${how})`}${said}`));
  });

  return {
    send: (message, { unrepeatable }) =>
      new Promise((resolve, reject) => {
        // A failed write proves that a message did not arrive only if it was written alone. Node joins messages that
        // have to queue into one write, and fails them all even if the server has read some. Where there is no
        // proof, or no need for one, the request fails with the exit instead, which says more about the cause.
        const isProof = unrepeatable && stdin.writableLength === 0;
        stdin.write(`${encodeJson(message)}\n`, (error) =>
          error && isProof ? reject(new Failure("unreachable", "has exited")) : resolve(),
        );
      }),
    async close() {
      stdin.end();
      await waitAtMost(exited, GRACE_MS);
      signalGroup(child, "SIGTERM");
      await waitAtMost(drained, 2 * GRACE_MS);
      signalGroup(child, "SIGKILL");
      running.delete(child);
      await waitAtMost(Promise.all([exited, ended]), 2 * GRACE_MS);
      for (const pipe of [stdin, stdout, stderr]) pipe.destroy();
    },
  };
};

function signalGroup(child: ChildProcess, signal: NodeJS.Signals): void {
  try {
    if (HAS_GROUPS && child.pid) process.kill(-child.pid, signal);
    else child.kill(signal);
  } catch {
    // The group has ended already.
  }
}

/** Calls `onLine` for each line. A line over `maxBytes` is not kept, and `onTooLong` gets only its start. */
function readLines(
  stream: Readable,
  maxBytes: number,
  onLine: (line: string) => void,
  onTooLong?: (start: string) => void,
): void {
  let parts: Buffer[] = [];
  let size = 0;
  const add = (part: Buffer): void => {
    if (size > maxBytes) return;
    size += part.length;
    parts.push(part);
    if (size > maxBytes) onTooLong?.(Buffer.concat(parts.splice(0), ENVELOPE_CHARS).toString());
  };
  const flush = (): void => {
    if (size <= maxBytes) onLine(Buffer.concat(parts).toString());
    parts = [];
    size = 0;
  };
  stream.on("end", flush).on("data", (chunk: Buffer) => {
    let start = 0;
    for (let end = chunk.indexOf(10); end !== -1; end = chunk.indexOf(10, start)) {
      add(chunk.subarray(start, end));
      flush();
      start = end + 1;
    }
    add(chunk.subarray(start));
  });
}
