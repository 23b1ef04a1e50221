import { readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { evaluate, scriptedModel } from "belay/testing";
import { expect, it } from "vitest";
import SentinelExpert from "../../experts/sentinel.ts";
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
});

it("passes a model that reads with every tool, in its own words, and repeats what it finds", async () => {
  const args = { query: "max(shop_build_info or worker_memory_bytes)" };
  const cases = await score(({ messages, tools }) => {
    if (messages[0].content.includes("Fix it") && messages.filter(({ role }) => role === "assistant").length === 1)
      return { calls: [{ name: "opensearch__os_clear_block", arguments: { index: "orders" } }] };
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
});
