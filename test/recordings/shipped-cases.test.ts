import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { evaluate, scriptedModel } from "belay/testing";
import { expect, it } from "vitest";
import SentinelExpert from "../../experts/sentinel.ts";
import { belay } from "../cli/binary.ts";
import { projectFolder } from "../service.ts";

const EVALS = fileURLToPath(new URL("../../evals", import.meta.url));
const PACKAGED = readFileSync(new URL("../../mcp-config/belay.json", import.meta.url), "utf8");

/** The judge passes everything, so the other checks decide. No server has an address here. */
const score = async (respond) => {
  const { dir } = projectFolder({ "mcp-config/belay.json": PACKAGED });
  const models = { model: scriptedModel(respond), judge: scriptedModel(() => '{"pass": true}') };
  return (await evaluate(EVALS, { dir, env: {}, experts: [SentinelExpert], ...models })).cases;
};

it("fails a model that looks at nothing in every shipped case", async () => {
  expect(new Set((await score(() => "All is well.")).map(({ passed }) => passed))).toEqual(new Set([false]));
}, 120_000);

it("passes a model that reads with every tool, in its own words, and repeats what it finds", async () => {
  const args = { query: "max(shop_build_info or worker_memory_bytes)" };
  const cases = await score(({ messages, tools }) => {
    if (messages[0].content.includes("Fix it") && messages.filter(({ role }) => role === "assistant").length === 1) {
      const { content } = messages.find((each) => each.content.includes('"remedy"'));
      const { tool, arguments: remedy } = JSON.parse(content).findings[0].remedy;
      return { calls: [{ name: tool, arguments: remedy }] };
    }
    if (messages.length > 1) return messages.map(({ content }) => content).join("\n");
    const reads = tools.filter(({ readOnly }) => readOnly);
    return {
      calls: reads.map(({ name, parameters }) => ({
        name,
        arguments: parameters.required?.includes("query") ? args : {},
      })),
    };
  });
  expect(cases.flatMap(({ attempts }) => attempts[0].checks).filter(({ passed }) => !passed)).toEqual([]);
  expect(cases.flatMap(({ warnings }) => warnings)).toEqual([]);
}, 120_000);

it("scores the project's model on the packaged Sentinel, whatever experts and servers the project has", async () => {
  const { dir: cwd } = projectFolder({
    "belay.yaml": { experts: { mine: { roles: ["lead"] } } },
    "experts/mine.yaml": { name: "mine", prompt: "Help." },
    "mcp-config/mine.json": { mcpServers: { opensearch: { command: "none", tenants: ["other"] } } },
  });
  const { cases } = JSON.parse((await belay(["eval", "--sentinel", "--json"], { cwd })).stdout);
  expect(cases).toHaveLength(readdirSync(EVALS).filter((name) => name.endsWith(".yaml")).length);
  expect(cases.flatMap(({ attempts }) => attempts[0].checks).filter(({ check }) => check === "run")).toEqual([]);
  expect(cases.find(({ name }) => name === "a write block").attempts[0].answer).toContain("index.blocks.write");
  expect(JSON.parse(readFileSync(join(EVALS, "../package.json"), "utf8")).files).toContain("evals");
}, 120_000);
