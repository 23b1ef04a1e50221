// What a turn costs the service, for each contender.
import { atLength, repeat, turn, underLoad } from "./client.mjs";
import { startMock } from "./mock.mjs";
import { interleave, isPeer, median, printTable, quantile, ratios, spread, titleOf } from "./report.mjs";
import { inFolder, withService } from "./service.mjs";

async function measure(service, options) {
  const load = await underLoad(service, options);
  const alone = await repeat(20, 1, () => turn(service));
  const peakMb = await service.ask("peakMb");
  const long = await atLength(service, { id: "long", messages: 0 }, options.messages);
  return {
    cpuMs: load.cpuMs,
    longCpuMs: long.cpuMs,
    peakMb,
    kb: load.bytes / 1024,
    longKb: long.bytes / 1024,
    aloneMs: median(alone),
    loadMs: median(load.latencies),
    slowMs: quantile(load.latencies, 0.99),
    startMs: service.startMs,
  };
}

export async function run(options) {
  const { only, rounds, turns, clients, messages, "word-ms": wordMs } = options;
  const mock = await startMock({ wordMs });
  const results = await interleave(only, rounds, (name) =>
    inFolder((dir) => withService(name, { ...options, dir, mock }, (service) => measure(service, options))),
  ).finally(mock.close);

  const peers = only.filter(isPeer);
  const best = (key) => peers.map((name) => results(name, key)).toSorted((a, b) => median(a) - median(b))[0];
  const print = (caption, columns) => {
    const row = (title, cell) => [title, ...Object.keys(columns).map(cell)];
    const rows = only.map((name) => row(titleOf(name), (key) => spread(results(name, key))));
    if (only.includes("belay") && peers.length > 0) {
      rows.push(row("**Belay ÷ best peer**", (key) => ratios(results("belay", key), best(key))));
    }
    printTable(caption, ["", ...Object.values(columns)], rows);
  };
  print(`Cost: the median (and range) of ${rounds} × ${turns} turns, with ${wordMs} ms between the model's words.`, {
    cpuMs: `CPU ms per turn, ${clients} clients`,
    longCpuMs: `CPU ms per turn, ${messages} messages`,
    peakMb: "Peak MB",
    kb: "KB stored per turn",
    longKb: `KB stored per turn, ${messages} messages`,
  });
  print("Time, in ms:", {
    aloneMs: "A turn, 1 client",
    loadMs: `A turn, ${clients} clients`,
    slowMs: "Its 99th percentile",
    startMs: "Start-up",
  });
}
