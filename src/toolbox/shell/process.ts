import { type ChildProcessByStdio, spawn } from "node:child_process";
import { once } from "node:events";
import { constants } from "node:os";
import type { Readable } from "node:stream";
import { waitAtMost } from "../../util/abort.ts";

/** How long a program has to end by itself, and its pipes to close. */
const GRACE_MS = 1000;

export interface Output {
  stdout: string;
  stderr: string;
  /** How many bytes went over the cap. */
  droppedBytes: number;
}

export interface Exit {
  /** 128 plus the signal's number, if a signal ended it. */
  exitCode: number;
  /** Set if it did not end by itself. */
  stopped: boolean;
}

const running = new Set<Process>();
process.on("exit", () => {
  for (const each of running) each.signal("SIGKILL");
});

/** A program in a process group of its own, so that whatever it started ends with it. Its input is empty. */
export class Process {
  readonly ended: Promise<Exit>;
  readonly #kept: Record<"stdout" | "stderr", Buffer[]> = { stdout: [], stderr: [] };
  readonly #bytes = { stdout: 0, stderr: 0 };
  #stopped = false;

  private constructor(
    private readonly child: ChildProcessByStdio<null, Readable, Readable>,
    private readonly maxBytes: number,
  ) {
    running.add(this);
    for (const stream of ["stdout", "stderr"] as const) {
      child[stream].on("data", (chunk: Buffer) => {
        if (this.#bytes[stream] < maxBytes) this.#kept[stream].push(chunk);
        this.#bytes[stream] += chunk.length;
      });
    }
    this.ended = this.#end();
  }

  static async start(
    [program = "", ...args]: readonly string[],
    { cwd, env, maxBytes }: { cwd: string; env: Record<string, string>; maxBytes: number },
  ): Promise<Process> {
    const child = spawn(program, args, { cwd, env, detached: true, stdio: ["ignore", "pipe", "pipe"] });
    await once(child, "spawn");
    return new Process(child, maxBytes);
  }

  /** What it has printed since this was last asked, within the cap. A flood on one stream leaves room for the other. */
  takeOutput(): Output {
    const { stdout: outBytes, stderr: errBytes } = this.#bytes;
    const forErrors = Math.min(errBytes, Math.max(this.maxBytes >> 2, this.maxBytes - outBytes));
    const take = (stream: "stdout" | "stderr", room: number): string => {
      this.#bytes[stream] = 0;
      // As a stream, the decoder leaves out a character that the cut went through.
      return new TextDecoder().decode(Buffer.concat(this.#kept[stream].splice(0)).subarray(0, room), { stream: true });
    };
    return {
      stdout: take("stdout", this.maxBytes - forErrors),
      stderr: take("stderr", forErrors),
      droppedBytes: Math.max(0, outBytes + errBytes - this.maxBytes),
    };
  }

  /** Asks it to end, and then makes it. */
  async stop(): Promise<Exit> {
    this.#stopped ||= running.has(this);
    this.signal("SIGTERM");
    if (!(await waitAtMost(this.ended, GRACE_MS))) this.signal("SIGKILL");
    return this.ended;
  }

  /** Stops it if `signal` aborts before it has ended. */
  endOrStop(signal: AbortSignal): Promise<Exit> {
    const stop = (): void => void this.stop();
    if (signal.aborted) stop();
    signal.addEventListener("abort", stop);
    return this.ended.finally(() => signal.removeEventListener("abort", stop));
  }

  signal(name: NodeJS.Signals): void {
    try {
      if (running.has(this) && this.child.pid) process.kill(-this.child.pid, name);
    } catch {
      // Nothing of the group is left.
    }
  }

  async #end(): Promise<Exit> {
    const { child } = this;
    const closed = once(child, "close");
    await once(child, "exit");
    this.signal("SIGKILL");
    running.delete(this);
    // A process that left the group may hold the pipes for ever.
    await waitAtMost(closed, GRACE_MS);
    child.stdout.destroy();
    child.stderr.destroy();
    const exitCode = child.signalCode ? 128 + constants.signals[child.signalCode] : (child.exitCode ?? 0);
    return { exitCode, stopped: this.#stopped };
  }
}

/** As a model reads it. */
export function describeOutput({ stdout, stderr, droppedBytes }: Output): string {
  const dropped = droppedBytes > 0 ? `[${droppedBytes} more bytes of output were dropped.]` : "";
  return [stdout.trimEnd(), stderr.trim() && `[stderr]\n${stderr.trimEnd()}`, dropped].filter(Boolean).join("\n");
}
