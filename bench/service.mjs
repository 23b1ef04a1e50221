// Starts a contender in a process of its own, and measures it from outside.
import { fork } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import Database from "better-sqlite3";
import { PROMPT } from "./peers/serve.mjs";

const START_MS = 120_000;
const STOP_MS = 20_000;

const scratch = fs.mkdtempSync(path.join(os.tmpdir(), "belay-bench-"));
process.on("exit", () => fs.rmSync(scratch, { recursive: true, force: true, maxRetries: 3 }));

/** Gives `work` an empty folder, and removes it afterwards. */
export async function inFolder(work) {
  const dir = fs.mkdtempSync(path.join(scratch, "run-"));
  try {
    return await work(dir);
  } finally {
    fs.rmSync(dir, { recursive: true, force: true });
  }
}

/** Gives `work` a server that `start` starts, and stops it afterwards, or when the benchmark is interrupted. */
export async function withServer(start, work) {
  const server = await start();
  process.on("exit", server.stop);
  try {
    return await work(server);
  } finally {
    process.off("exit", server.stop);
    await server.stop();
  }
}

/**
 * Runs `file` in `dir` until it prints something that matches `ready`, and then `work`. It inherits no environment, so
 * no key or setting of the shell can switch a tracer on.
 */
export async function withProcess({ file, args, dir, env, ready }, work) {
  const execArgv = ["--import", import.meta.resolve("./probe.mjs")];
  const child = fork(file, args, { cwd: dir, env: { NODE_ENV: "production", ...env }, execArgv, silent: true });
  const closed = once(child, "close");
  let output = "";
  const started = new Promise((resolve, reject) => {
    for (const stream of [child.stdout, child.stderr]) {
      stream.on("data", (text) => {
        output = (output + text).slice(-4000);
        if (ready.test(output)) resolve(output.match(ready)[1]);
      });
    }
    setTimeout(() => reject(new Error(`it was not ready within ${START_MS} ms`)), START_MS).unref();
  });
  const ask = async (...question) => {
    child.send(question);
    return (await once(child, "message"))[0][0];
  };
  try {
    const died = closed.then(([code, signal]) => Promise.reject(new Error(`it ended with ${code ?? signal}`)));
    return await Promise.race([started.then((printed) => work(printed, ask)), died]);
  } catch (cause) {
    throw new Error(`${file} failed. It printed:\n${output}`, { cause });
  } finally {
    child.kill();
    const force = setTimeout(() => child.kill("SIGKILL"), STOP_MS);
    await closed;
    clearTimeout(force);
  }
}

/** The real `belay serve`, on a project of one expert and one MCP server. */
function belay({ belay: root, dir, mock, config = {} }) {
  const files = {
    "belay.yaml": config,
    "experts/bench.yaml": { name: "bench", prompt: PROMPT, mcpServers: ["ops"] },
    "mcp-config/ops.json": { mcpServers: { ops: { url: mock.mcpUrl } } },
  };
  for (const [name, content] of Object.entries(files)) {
    fs.mkdirSync(path.dirname(path.join(dir, name)), { recursive: true });
    fs.writeFileSync(path.join(dir, name), JSON.stringify(content));
  }
  return { file: path.join(root, "dist/cli/main.js"), args: ["serve", "--port", "0"], database: ".belay/belay.db" };
}

const peer = (name) => ({ file: path.join(import.meta.dirname, `peers/${name}.mjs`), database: "threads.db" });

/** Serves the contender `name` from `setup.dir` while `work` runs. */
export function withService(name, setup, work) {
  const { dir, mock, label = "turns" } = setup;
  const { database, ...program } = name === "belay" ? belay(setup) : peer(name);
  const profiles = name === "belay" && setup.profile;
  const env = {
    OPENAI_BASE_URL: mock.modelUrl,
    OPENAI_API_KEY: "unused",
    BELAY_MODEL: "mock",
    MCP_URL: mock.mcpUrl,
    NODE_OPTIONS: setup.heapMb && `--max-old-space-size=${setup.heapMb}`,
    PROFILE_START: profiles ? "yes" : undefined,
    ...setup.env,
  };
  const began = performance.now();
  return withProcess({ ...program, dir, env, ready: /listening on (http:\S+)\s/ }, async (url, ask) => {
    const startMs = performance.now() - began;
    const saveProfile = (phase) => ask("saveProfile", path.join(profiles, `${label}-${phase}.cpuprofile`));
    if (profiles) {
      fs.mkdirSync(profiles, { recursive: true });
      await saveProfile("start");
    }
    const file = path.join(dir, database);
    return work({
      url,
      ask,
      startMs,
      database: file,
      /** What each of the `count` jobs in `phase` costs. `jobs` gives their latencies. */
      async measure(phase, count, jobs) {
        if (profiles) await ask("startProfile");
        const [bytes, cpuMs] = [storedBytes(file), await ask("cpuMs")];
        const latencies = await jobs();
        const cost = { cpuMs: ((await ask("cpuMs")) - cpuMs) / count, bytes: (storedBytes(file) - bytes) / count };
        if (profiles) await saveProfile(phase);
        return { ...cost, latencies };
      },
    });
  });
}

/** The pages in use, indexes included, as they will be once the write-ahead log is folded in. */
function storedBytes(file) {
  if (!fs.existsSync(file)) return Number.NaN;
  const db = new Database(file, { readonly: true });
  const [pages, free, size] = ["page_count", "freelist_count", "page_size"].map((name) =>
    db.pragma(name, { simple: true }),
  );
  db.close();
  return (pages - free) * size;
}
