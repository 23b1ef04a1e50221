import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { resolve } from "node:path";
import { expect, onTestFinished } from "vitest";
import { openStore } from "../../../src/store/open-store.ts";
import { gate } from "../../harness.ts";
import { clientOf, projectFolder } from "../../service.ts";
import { startProcess } from "../components.ts";

const DIST = resolve(import.meta.dirname, "../../../dist");
let bundled: Promise<void> | undefined;

function isAlive(pid: number) {
  try {
    return process.kill(pid, 0);
  } catch {
    return false;
  }
}

/** What the probe expert acts on. It records each visit, and can hold the first to a place. */
async function startWorld() {
  const visits = new Map<string, number[]>();
  const holds = new Map<string, (pid: number) => Promise<void>>();
  const world = {
    /** The pid of each replica that came to the place for this message. */
    visitors: (place: string, id: string) => visits.get(`${place}/${id}`) ?? [],
    /** How long every visit takes. */
    delayMs: 0,
    hold(place: string, id: string) {
      const [reached, released] = [gate<number>(), gate()];
      holds.set(`${place}/${id}`, (pid) => {
        reached.open(pid);
        return released.opened;
      });
      return { reached: reached.opened, release: released.open };
    },
  };
  const server = createServer({ keepAliveTimeout: 600_000 }, async (req, res) => {
    const [, place, id, pid] = req.url.split("/");
    visits.set(`${place}/${id}`, [...world.visitors(place, id), Number(pid)]);
    const hold = holds.get(`${place}/${id}`);
    holds.delete(`${place}/${id}`);
    await hold?.(Number(pid));
    setTimeout(() => res.end(), world.delayMs);
  }).listen({ port: 0, host: "127.0.0.1", backlog: 2048 });
  onTestFinished(() => server.close().closeAllConnections());
  await once(server, "listening");
  return { world, url: `http://127.0.0.1:${server.address().port}` };
}

/** Two replicas of the built service as processes, which serve the probe expert and are killed after the test. */
export async function startFleet(env: Record<string, string>, settings = "drainMs: 60000") {
  // As the image does, which spares each replica the bundling.
  bundled ??= import(`${DIST}/cluster/bundle.js`).then(({ saveBundle }) => saveBundle());
  await bundled;
  const { world, url } = await startWorld();
  const { dir } = projectFolder({
    "experts/probe.ts": readFileSync(new URL("probe.ts", import.meta.url), "utf8"),
    "belay.yaml": settings,
  });
  const started = [];
  onTestFinished(() => Promise.all(started.map((each) => each.then((one) => one.stop("SIGKILL")).catch(() => {}))));

  async function launch(port = "0") {
    const starting = startProcess(process.execPath, [`${DIST}/cli/main.js`, "serve", "--dir", dir, "--port", port], {
      env: { ...env, WORLD: url, BELAY_LOG_LEVEL: "warn" },
      ready: /listening on \S+\n/,
    });
    started.push(starting);
    const service = await starting;
    const address = /listening on (\S+)/.exec(service.output())[1];
    /** Sends SIGTERM, and waits for the process to end by itself. */
    const drain = async () => {
      process.kill(service.pid, "SIGTERM");
      await expect.poll(() => isAlive(service.pid), { timeout: 50_000 }).toBe(false);
    };
    return { ...service, address, drain, ...clientOf(address) };
  }

  const replicas = await Promise.all([launch(), launch()]);
  const store = await openStore({ url: env.BELAY_DATABASE_URL, readOnly: true });
  onTestFinished(() => store.close());
  return {
    world,
    replicas,
    /** The replica with this pid, and then the other. */
    from: (pid: number) => replicas.toSorted((a, b) => Number(b.pid === pid) - Number(a.pid === pid)),
    async replace(old, port?: string) {
      replicas[replicas.indexOf(old)] = await launch(port);
    },
    entries: (threadId: string, tenant = "local") => store.read({ tenant, threadId }),
  };
}

/** Sends `id` as a message on a thread of that name, and leaves. Gives the run's id. */
export async function post(replica: ReturnType<typeof clientOf>, id: string) {
  const response = await replica.open("POST", "/api/v1/experts/probe/chat", {
    message: id,
    threadId: id,
    stream: true,
  });
  expect(response.status).toBe(200);
  await response.body.cancel();
  return response.headers.get("x-run-id");
}

/** Opens a run's stream. `text` is what has come so far, and `ended` gives all of it. */
export async function follow(replica: ReturnType<typeof clientOf>, runId: string) {
  const response = await replica.open("GET", `/api/v1/runs/${runId}/events`);
  const stream = { text: "", ended: undefined as Promise<string> };
  stream.ended = (async () => {
    for await (const text of response.body.pipeThrough(new TextDecoderStream())) stream.text += text;
    return stream.text;
  })();
  return stream;
}
