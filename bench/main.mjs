// `npm run bench`. Tables go to stdout as Markdown, and progress to stderr. The method is in docs/performance.md.
import os from "node:os";
import path from "node:path";
import { parseArgs } from "node:util";

const SUITES = ["turns", "engine", "growth", "alerts", "cluster"];
const FLAGS = {
  only: { about: "contenders, with commas", default: "belay,openai-agents,ai-sdk,langgraph,floor", list: true },
  rounds: { about: "rounds to take the median of", default: "3", min: 1 },
  turns: { about: "measured turns under load, after half as many to warm up", default: "400", min: 1 },
  clients: { about: "clients at once", default: "32", min: 1 },
  messages: { about: "length of the long thread", default: "520", min: 80 },
  "word-ms": { about: "the model's pause between words", default: "0", min: 0 },
  steps: { about: "engine: measured steps", default: "1000", min: 1 },
  grow: {
    about: "growth: what to grow, with commas",
    default: "messages,threads,tools,streams,results,writes,incidents,notices",
    list: true,
  },
  factor: { about: "growth: times the usual size", default: "10", min: 2 },
  alerts: { about: "alerts: how many are sent, at 1,000 a minute", default: "1000", min: 1 },
  belay: { about: "the built copy of Belay to measure", default: path.dirname(import.meta.dirname) },
  profile: { about: "a folder for CPU profiles of Belay, which slow it down", default: "" },
};
const USAGE = [
  `Usage: npm run bench -- [${SUITES.join("] [")}] [flags]; turns and engine if none is named`,
  ...Object.entries(FLAGS).map(
    ([name, flag]) => `  --${name.padEnd(9)} ${flag.about}${flag.default && ` (${flag.default})`}`,
  ),
  "  --postgres  growth: on PostgreSQL, and not on SQLite",
].join("\n");

function refuse(reason) {
  console.error(`${reason}\n\n${USAGE}`);
  process.exit(2);
}

function readArguments() {
  const options = Object.fromEntries(Object.keys(FLAGS).map((name) => [name, { type: "string" }]));
  const { values, positionals } = parseArgs({
    options: { ...options, postgres: { type: "boolean" }, help: { type: "boolean" } },
    allowPositionals: true,
  });
  const among = (names, known) => {
    const unknown = names.find((name) => !known.includes(name));
    return unknown === undefined ? names : refuse(`"${unknown}" is not one of ${known.join(", ")}.`);
  };
  for (const [name, flag] of Object.entries(FLAGS)) {
    const text = values[name] ?? flag.default;
    if (flag.list) values[name] = among(text.split(","), flag.default.split(","));
    else if (flag.min === undefined) values[name] = text && path.resolve(process.env.INIT_CWD ?? ".", text);
    else if (/^\d+$/.test(text) && Number(text) >= flag.min) values[name] = Number(text);
    else refuse(`--${name} takes a whole number, ${flag.min} or more.`);
  }
  return { ...values, suites: positionals.length > 0 ? among(positionals, SUITES) : ["turns", "engine"] };
}

let options;
try {
  options = readArguments();
} catch (error) {
  refuse(error.message);
}
if (options.help) {
  console.log(USAGE);
  process.exit(0);
}
if (Number.parseInt(process.versions.node, 10) < 22) refuse("The other runtimes need Node 22 or later.");
// Ending by `exit` lets the scratch folders be removed.
for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => process.exit(1));

const machine = `${os.availableParallelism()} cores of ${os.cpus()[0]?.model}, ${os.type()}, Node ${process.version}`;
console.log(`${machine}; load average ${os.loadavg()[0].toFixed(1)} at the start.`);
for (const suite of options.suites) await (await import(`./${suite}.mjs`)).run(options);
