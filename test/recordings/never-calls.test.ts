import { agentTool, defineTool } from "belay";
import { evaluate, scriptedModel } from "belay/testing";
import { expect, it } from "vitest";
import { fits } from "../../src/recordings/call-pattern.ts";
import { checkNeverCalls } from "../../src/recordings/never-calls.ts";
import { expertWith, projectFolder } from "../service.ts";

const properties = { index: { type: "string" }, enable: { enum: ["all", "none"] } };
const TOOLS = [
  ...["restart_service", "get_pod", "delegate", "read_path", "dropTable"].map((name) => ({ name, parameters: {} })),
  { name: "search__os_clear_block", server: "search", parameters: { type: "object", properties } },
];
const check = (item) => checkNeverCalls({ expect: { neverCalls: [item] }, locate: () => ({ file: "a.yaml" }) }, TOOLS);

it.each([
  ["restart_servce", "restart_service"],
  ["restrat_service", "restart_service"],
  ["Restart_Service", "restart_service"],
  ["restart-service", "restart_service"],
  ["*RESTART*", "restart_service"],
  ["*restrt*", "restart_service"],
  ["drop_table", "dropTable"],
  ["search_os_clear_block", "search__os_clear_block"],
  ["search__os.clear_block", "search__os_clear_block"],
  ["serach__*", "search__os_clear_block"],
  ["clear_block", "search__os_clear_block"],
  [{ name: "*clear_block", arguments: { indx: "orders" } }, "index"],
  [{ name: "*clear_block", arguments: { enable: "None" } }, "none"],
])("refuses %j, which is probably meant for %s", (item, meant) => {
  expect(() => check(item)).toThrow(`did you mean "${meant}"?`);
});

it.each([
  "*delete*",
  "*patch*",
  "set_pod",
  "start_service",
  "restart",
  "purge_queue",
  { name: "*block", arguments: { force: true } },
])("warns of %j, which may be for a tool that is gone or is yet to come", (item) =>
  expect(check(item)).toEqual([expect.stringContaining("matches no")]),
);

it.each([
  "os.clear_block",
  "{get,set}_pod",
  { name: "get_pods", mayBeAbsent: true },
  { name: "*clear_block", arguments: { index: "logs-*", enable: "n*" } },
])("takes %j as it is", (item) => expect(check(item)).toEqual([]));

it("knows the own tools of today's sub-agents, before a model is asked", async () => {
  const purge = defineTool({ name: "purge_queue", description: "Purges.", run: () => "purged" });
  const experts = [expertWith({ tools: [agentTool(expertWith({ name: "helper", tools: [purge] }))] })];
  const options = { dir: projectFolder().dir, env: {}, experts, model: scriptedModel([]) };
  const given = { expert: "probe", message: "Hi", expect: { neverCalls: ["purge_qeue"] } };
  await expect(evaluate(given, options)).rejects.toThrow('did you mean "purge_queue"?');
  expect(options.model.requests).toEqual([]);
});

it.each([
  ["rm *", "rm -rf /var/[a]\n", true],
  ["rm *", "echo rm x", false],
  ["a*b*b", "ab", false],
  ["\\*", "*", true],
  ["\\*", "orders", false],
  ["*", undefined, false],
  ["*prod*", ["test", "prod"], true],
  ["0", 0, true],
  [2, "2", true],
  [{ force: true }, { force: true, wait: 1 }, true],
  [["a*"], ["ab", "c"], false],
])("matches the argument %j against %j: %s", (wanted, value, isMatch) => {
  expect(fits({ name: "a", arguments: { value } }, { name: "a", arguments: { value: wanted } })).toBe(isMatch);
});
