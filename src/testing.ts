export { type TestMcpServer, testMcpServer } from "./testing/mcp-server.ts";
export { type ScriptedModel, scriptedModel } from "./testing/scripted-model.ts";
