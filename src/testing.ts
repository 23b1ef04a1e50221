export type { EvalCase } from "./recordings/cases.ts";
export type { EvalOptions, EvalReport } from "./recordings/evaluate.ts";
export { assertCases, evaluate, replay } from "./recordings/lazy.ts";
export type { Divergence } from "./recordings/player.ts";
export type { ReplayResult } from "./recordings/replay.ts";
export type { ReplayOptions } from "./recordings/replay-host.ts";
export { type TestMcpServer, testMcpServer } from "./testing/mcp-server.ts";
export { type ScriptedModel, scriptedModel } from "./testing/scripted-model.ts";
