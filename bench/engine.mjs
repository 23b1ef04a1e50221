// The graph engines alone: no HTTP, model or tool.
import path from "node:path";
import { interleave, printTable, ratios, spread, titleOf } from "./report.mjs";
import { inFolder, withProcess } from "./service.mjs";

const CASES = {
  "memory counter": "Counter, in memory",
  "memory messages": "Messages, in memory",
  "disk counter": "Counter, on SQLite",
  "disk messages": "Messages, on SQLite",
};

async function measure(name, { steps, belay }) {
  const figures = {};
  for (const key of Object.keys(CASES)) {
    const program = {
      file: path.join(import.meta.dirname, "engines/loop.mjs"),
      args: [name, ...key.split(" "), String(steps)],
      env: { BELAY_ROOT: belay },
      ready: /(\S+) steps per second/,
    };
    figures[key] = await inFolder((dir) => withProcess({ ...program, dir }, Number));
  }
  return figures;
}

export async function run(options) {
  const names = ["belay", "langgraph"].filter((name) => options.only.includes(name));
  if (names.length === 0) return;
  const results = await interleave(names, options.rounds, (name) => measure(name, options));
  const row = (title, cell) => [title, ...Object.keys(CASES).map(cell)];
  const rows = names.map((name) => row(titleOf(name), (key) => spread(results(name, key))));
  if (names.length === 2) {
    rows.push(row("**Belay ÷ LangGraph.js**", (key) => ratios(results("belay", key), results("langgraph", key))));
  }
  printTable("The engine alone, in steps per second:", ["", ...Object.values(CASES)], rows);
}
