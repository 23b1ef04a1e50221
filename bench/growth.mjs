// Belay at a usual size and at a multiple of it.
import { pathToFileURL } from "node:url";
import { atLength, MESSAGES_PER_TURN, repeat, request, turn, underLoad } from "./client.mjs";
import { startMock } from "./mock.mjs";
import { figure, median, printTable } from "./report.mjs";
import { inFolder, withService } from "./service.mjs";

const STEPS_PER_TURN = 3;
/** The first half of the random part of a run's, message's or call's id. */
const ID_START = /(?<="[a-z]+_)[0-9a-f]{12}/g;

/** Each measures one size. `serve(work, config)` starts Belay, on the same folder each time. */
const DIMENSIONS = {
  messages: {
    usual: 500,
    title: "Messages in a thread",
    async measure(size, serve, options) {
      // The last turns are real ones, which bring the thread to its size.
      const turns = size / MESSAGES_PER_TURN - 30;
      await fill(serve, options, { threads: 1, turns });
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
    async measure(size, serve, options) {
      await fill(serve, options, { threads: size, turns: 1 });
      return serve(async (service) => {
        const { cpuMs, bytes } = await underLoad(service, options);
        const list = async (query) =>
          median(await repeat(50, 1, async () => (await request(`${service.url}/api/v1/threads${query}`)).ms));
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
    measure: (_size, serve, options) =>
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
    measure: (size, serve, options, mock) =>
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
    async measure(size, serve) {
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
async function fill(serve, { belay }, { threads, turns }) {
  const file = await serve((service) => turn(service, { id: "original", messages: 0 }).then(() => service.database));
  const { openStore } = await import(pathToFileURL(`${belay}/dist/index.js`));
  const store = await openStore({ file });
  const original = JSON.stringify(await store.read({ tenant: "local", threadId: "original" }));
  const copyOfTurn = () => JSON.parse(original.replace(ID_START, crypto.randomUUID().slice(-12)));
  let copies = 0;
  await repeat(threads, 1000, () => {
    const time = new Date().toISOString();
    const log = Array.from({ length: turns }, copyOfTurn).flat();
    const entries = log.map((entry, at) => ({ ...entry, seq: at + 1, time }));
    copies++;
    // These words give the searches something to find: "every20" is in every twentieth thread.
    const words = [1, 20, threads / 100].filter((nth) => copies % nth === 0).map((nth) => `every${nth}`);
    entries.findLast(({ type }) => type === "message").message.content += ` thread ${words.join(" ")}`;
    return store.append({ tenant: "local", threadId: `copy-${copies}` }, entries);
  });
  await store.close();
}

export async function run(options) {
  for (const name of options.grow) {
    const { usual, title, measure, mock: mockFor, heapMb } = DIMENSIONS[name];
    const sizes = [usual, usual * options.factor];
    const results = [];
    for (const size of sizes) {
      console.error(`${title}: ${size}`);
      const mock = await startMock(mockFor?.(size));
      const label = `${name}-${size}`;
      const figures = inFolder((dir) => {
        const serve = (work, config) => withService("belay", { ...options, dir, mock, label, config, heapMb }, work);
        return measure(size, serve, options, mock);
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
