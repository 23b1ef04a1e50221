// Rounds, medians and Markdown tables.
import fs from "node:fs";
import path from "node:path";

const PEERS = {
  "openai-agents": ["OpenAI Agents SDK", "@openai/agents"],
  "ai-sdk": ["AI SDK", "ai"],
  langgraph: ["LangGraph.js", "@langchain/langgraph"],
};

export const isPeer = (name) => name in PEERS;

export function titleOf(name) {
  if (!isPeer(name)) return name === "belay" ? "Belay" : "Floor";
  const [title, installed] = PEERS[name];
  const manifest = path.join(import.meta.dirname, "node_modules", installed, "package.json");
  return `${title} ${JSON.parse(fs.readFileSync(manifest, "utf8")).version}`;
}

/**
 * Measures each of `names` once in every round, beginning with the next one each time, so that a slow spell of the
 * machine falls on them all. Gives a function from a name and a figure's key to that figure in each round.
 */
export async function interleave(names, rounds, measure) {
  const results = new Map(names.map((name) => [name, []]));
  for (let round = 0; round < rounds; round++) {
    for (const at of names.keys()) {
      const name = names[(at + round) % names.length];
      console.error(`Round ${round + 1} of ${rounds}: ${name}`);
      results.get(name).push(await measure(name));
    }
  }
  return (name, key) => results.get(name).map((figures) => figures[key]);
}

export function quantile(values, share) {
  const sorted = values.toSorted((a, b) => a - b);
  const at = (sorted.length - 1) * share;
  return (sorted[Math.floor(at)] + sorted[Math.ceil(at)]) / 2;
}

export const median = (values) => quantile(values, 0.5);

export function figure(value) {
  if (Number.isNaN(value)) return "none";
  const digits = value < 1 ? 2 : value < 100 ? 1 : 0;
  return value.toLocaleString("en-US", { minimumFractionDigits: digits, maximumFractionDigits: digits });
}

/** The median, with the lowest and highest round if they differ. */
export function spread(values) {
  if (values.some(Number.isNaN)) return "none";
  const [low, middle, high] = [0, 0.5, 1].map((share) => figure(quantile(values, share)));
  return low === high ? middle : `${middle} (${low}–${high})`;
}

/** Round by round, so that each ratio is of figures that were taken close together. */
export const ratios = (above, below) => spread(above.map((value, round) => value / below[round]));

export function printTable(caption, head, rows) {
  const lines = [head, head.map((_, at) => (at === 0 ? "---" : "---:")), ...rows];
  console.log(`\n${caption}\n\n${lines.map((cells) => `| ${cells.join(" | ")} |`).join("\n")}`);
}
