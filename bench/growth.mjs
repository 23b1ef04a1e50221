// Belay at a usual size and at a multiple of it.
import { pathToFileURL } from "node:url";
import { atLength, listTimes, MESSAGES_PER_TURN, repeat, turn, underLoad } from "./client.mjs";
import { FEATURES } from "./features.mjs";
import { startMock } from "./mock.mjs";
import { figure, median, printTable } from "./report.mjs";
import { inFolder, withService } from "./service.mjs";

const STEPS_PER_TURN = 3;
/** The first half of the random part of a run's, message's or call's id. */
const ID_START = /(?<="[a-z]+_)[0-9a-f]{12}/g;

/** Each measures one size. `serve(work, config)` starts Belay and `withStore(work)` opens its store, the same each time. */
const DIMENSIONS = {
  messages: {
    usual: 500,
    title: "Messages in a thread",
    async measure(size, { serve, withStore }, options) {
      // The last turns are real ones, which bring the thread to its size.
      const turns = size / MESSAGES_PER_TURN - 30;
      await fill(serve, withStore, { threads: 1, turns });
      const thread = { id: "copy-1", messages: turns * MESSAGES_PER_TURN };
      return serve(async (service) => {
        await underLoad(service, options);
        const cold = await service.measure("restart", 1, () => turn(service, thread));
        const warm = await atLength(service, thread, size);
        return {
          "CPU ms per turn": warm.cpuMs,
          "Bytes stored per step": warm.bytes / STEPS_PER_TURN,
          "CPU ms, its first turn after a restart": cold.cpuMs,
          "Latency of that turn, ms": cold.latencies,
        };
      });
    },
  },
  threads: {
    usual: 10_000,
    title: "Threads stored",
    async measure(size, { serve, withStore }, options) {
      await fill(serve, withStore, { threads: size, turns: 1 });
      return serve(async (service) => {
        const { cpuMs, bytes } = await underLoad(service, options);
        const list = (query) => listTimes(`${service.url}/api/v1/threads${query}`, undefined, 100).then(median);
        return {
          "CPU ms per turn": cpuMs,
          "Bytes stored per step": bytes / STEPS_PER_TURN,
          "Listing 100 threads, ms": await list(""),
          "Searching for a word that 100 of them have, ms": await list(`?q=every${size / 100}`),
          "Searching for a word that one in 20 has, ms": await list("?q=every20"),
          "Searching for two words that all have, ms": await list("?q=every1+thread"),
          "Start-up, ms": service.startMs,
          "Peak MB": await service.ask("peakMb"),
        };
      });
    },
  },
  tools: {
    usual: 100,
    title: "Tools on the server",
    mock: (size) => ({ tools: size }),
    measure: (_size, { serve }, options) =>
      serve(async (service) => ({
        "CPU ms per turn": (await underLoad(service, options)).cpuMs,
        "Start-up, ms": service.startMs,
        "Peak MB": await service.ask("peakMb"),
      })),
  },
  streams: {
    usual: 100,
    title: "Open streams",
    mock: () => ({ wordMs: 20 }),
    measure: (size, { serve }, options, mock) =>
      serve(
        async (service) => {
          await repeat(options.turns >> 1, size, () => turn(service));
          const idleKb = await service.ask("liveKb");
          const openKb = await allAtOnce(service, mock, size, () => service.ask("liveKb"));
          const { cpuMs } = await service.measure("open", size, () => allAtOnce(service, mock, size, () => {}));
          return {
            "CPU ms per stream": cpuMs,
            "Live KB per stream": (openKb - idleKb) / size,
            "Peak MB": await service.ask("peakMb"),
          };
        },
        { limits: { concurrentRunsPerTenant: Math.max(size, 256) } },
      ),
  },
  results: {
    usual: 1000,
    title: "KB in each of a thread's 30 results, with a heap of 512 MB",
    mock: (size) => ({ resultKb: size }),
    heapMb: 512,
    async measure(size, { serve }) {
      const thread = { id: "large", messages: 0 };
      const filled = await serve(async (service) => {
        const { cpuMs, bytes } = await service.measure("large", 30, () => repeat(30, 1, () => turn(service, thread)));
        return {
          "CPU ms per turn": cpuMs,
          "Bytes stored for each byte of a result": bytes / size / 1000,
          "Peak MB": await service.ask("peakMb"),
        };
      });
      return serve(async (service) => {
        await turn(service, thread);
        return { ...filled, "Peak MB after a restart and one more turn": await service.ask("peakMb") };
      });
    },
  },
  ...FEATURES,
};

/** Holds `count` turns in the middle of their answers, and gives what `look` then sees. */
async function allAtOnce(service, mock, count, look) {
  const allOpen = Promise.withResolvers();
  const seen = allOpen.promise.then(look);
  let open = 0;
  mock.gate = () => {
    if (++open === count) allOpen.resolve();
    return seen;
  };
  await repeat(count, count, () => turn(service));
  return seen;
}

/** Takes one real turn and stores copies of its log, which is far quicker than taking them all. */
async function fill(serve, withStore, sizes) {
  await serve((service) => turn(service, { id: "original", messages: 0 }));
  await withStore((store) => copyOriginal(store, sizes));
}

async function copyOriginal(store, { threads, turns }) {
  const original = JSON.stringify(await store.read({ tenant: "local", threadId: "original" }));
  const copyOfTurn = () => JSON.parse(original.replace(ID_START, crypto.randomUUID().slice(-12)));
  let copies = 0;
  await repeat(threads, 100, () => {
    const time = new Date().toISOString();
    const log = Array.from({ length: turns }, copyOfTurn).flat();
    const entries = log.map((entry, at) => ({ ...entry, seq: at + 1, time }));
    copies++;
    // These words give the searches something to find: "every20" is in every twentieth thread.
    const words = [1, 20, threads / 100].filter((nth) => copies % nth === 0).map((nth) => `every${nth}`);
    entries.findLast(({ type }) => type === "message").message.content += ` thread ${words.join(" ")}`;
    return store.append({ tenant: "local", threadId: `copy-${copies}` }, entries);
  });
}

/** `postgres` is the server to make the databases on. Without it they are SQLite's. */
async function grow(options, postgres) {
  const { openStore } = await import(pathToFileURL(`${options.belay}/dist/index.js`));
  for (const name of options.grow) {
    const { usual, title, measure, mock: mockFor, heapMb } = DIMENSIONS[name];
    const sizes = [usual, usual * options.factor];
    const results = [];
    for (const size of sizes) {
      console.error(`${title}: ${size}`);
      const mock = await startMock(mockFor?.(size));
      const label = `${name}-${size}`;
      const url = await postgres?.newDatabase();
      const figures = inFolder((dir) => {
        const setup = { ...options, dir, mock, label, heapMb, env: { BELAY_DATABASE_URL: url } };
        const serve = (work, config) => withService("belay", { ...setup, config }, work);
        const withStore = async (work) => {
          const store = await openStore(url ? { url } : { file: `${dir}/.belay/belay.db` });
          await work(store).finally(() => store.close());
        };
        return measure(size, { serve, withStore }, options, mock);
      });
      results.push(await figures.finally(mock.close));
    }
    const [small, large] = results;
    const rows = Object.keys(small).map((key) => [
      key,
      ...[small[key], large[key], large[key] / small[key]].map(figure),
    ]);
    printTable(`${title}:`, ["", ...sizes.map((size) => size.toLocaleString("en-US")), "Ratio"], rows);
  }
}

export async function run(options) {
  if (!options.postgres) return grow(options);
  await (await import("./postgres.mjs")).withPostgres((postgres) => grow(options, postgres));
}
