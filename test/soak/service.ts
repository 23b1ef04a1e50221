import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { appendFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import type { Random } from "./random.ts";
import type { InFlight } from "./stand-ins.ts";
import type { Kill, Tally, Work } from "./tally.ts";

export const DIST = fileURLToPath(new URL("../../dist", import.meta.url));

const START_LIMIT_MS = 120_000;
const RECOVERY_MS = 250;
/** A kill under load comes after this long at the latest, even if the service does nothing. */
const LOAD_LIMIT_MS = 8000;

export interface Replica {
  /** Counts the processes that have been started. */
  id: string;
  child: ChildProcess;
  exited: Promise<unknown>;
  /** Set while it listens. */
  url?: string;
}

/** The built `belay serve`, as one process or several, each of which is replaced as soon as it has been killed. */
export class Service {
  readonly replicas: Replica[] = [];
  #started = 0;
  /** How long the latest start took, or a guess before the first. */
  #startMs = 500;

  constructor(
    private readonly dir: string,
    private readonly env: Record<string, string>,
    private readonly tally: Tally,
    private readonly inFlight: InFlight,
  ) {
    for (let index = 0; index < tally.replicas; index++) this.replicas.push(this.#spawn());
  }

  /** Kills `count` times: while a new process starts, while it takes up open runs, or after some more work has been done. */
  async killRepeatedly(count: number, random: Random, signal: AbortSignal): Promise<void> {
    let victim = 0;
    while (this.tally.kills.length < count && this.tally.errors.length === 0) {
      const moment = random.pick<Kill["moment"]>(["start-up", "recovery", "load", "load", "load"]);
      if (moment === "start-up") {
        await sleep((this.#startMs * random.between(30, 100)) / 100, undefined, { signal });
      } else {
        await this.listening(signal);
        if (moment === "load") victim = random.between(0, this.replicas.length - 1);
        await (moment === "load" ? this.#work(victim, random) : sleep(random.between(0, RECOVERY_MS)));
      }
      const replica = this.replicas[victim] as Replica;
      const kill = { at: Date.now(), inFlight: this.inFlight.of(replica.id) };
      const reached = moment === "start-up" && replica.url ? "recovery" : moment;
      await this.#kill(replica);
      this.tally.kills.push({ ...kill, until: Date.now(), moment: reached });
      this.replicas[victim] = this.#spawn();
    }
  }

  async listening(signal: AbortSignal): Promise<void> {
    const deadline = Date.now() + START_LIMIT_MS;
    while (!this.replicas.every(({ url }) => url)) {
      if (this.replicas.some(({ child }) => (child.exitCode ?? child.signalCode) !== null)) {
        throw new Error("the service has exited by itself; see service.log");
      }
      if (Date.now() > deadline) throw new Error(`the service did not listen within ${START_LIMIT_MS / 1000} s`);
      await sleep(10, undefined, { signal });
    }
  }

  async stop(): Promise<void> {
    await Promise.all(this.replicas.map((replica) => this.#kill(replica)));
  }

  /** Waits for some more requests to the stand-ins, and then for one of a chosen kind from this replica to be under way. */
  async #work(replica: number, random: Random): Promise<void> {
    const signal = AbortSignal.timeout(LOAD_LIMIT_MS);
    const aim = random.pick<Work>(["model", "read", "write", "write", "notice"]);
    const isHit = (): boolean => this.inFlight.of(this.replicas[replica]?.id ?? "").includes(aim);
    for (let left = random.between(5, 40); (left > 0 || !isHit()) && !signal.aborted; left--) {
      await once(this.inFlight, "begun", { signal }).catch(() => {});
    }
    await sleep(random.between(0, 40));
  }

  async #kill({ child, exited }: Replica): Promise<void> {
    child.kill("SIGKILL");
    await exited;
  }

  #spawn(): Replica {
    const id = String(++this.#started);
    const began = Date.now();
    const child = spawn(process.execPath, [join(DIST, "cli/main.js"), "serve", "--dir", this.dir, "--port", "0"], {
      env: {
        PATH: process.env.PATH,

        BELAY_LOG_LEVEL: "warn",
        PROCESS: id,
        ...this.env,
      },
      stdio: ["ignore", "pipe", "pipe"],
    });
    const exited = once(child, "close").then(([code, signal]) => {
      replica.url = undefined;
      if (!child.killed) this.tally.errors.push(`process ${id} exited by itself, with ${code ?? signal}`);
    });
    const replica: Replica = { id, child, exited };
    for (const stream of [child.stdout, child.stderr]) {
      stream.setEncoding("utf8").on("data", (text: string) => {
        appendFileSync(join(this.dir, "service.log"), `${new Date().toISOString()} process ${id}: ${text}`);
        const url = /listening on (http:\S+)/.exec(text)?.[1];
        if (url) [replica.url, this.#startMs] = [url, Date.now() - began];
      });
    }
    return replica;
  }
}
