// The client that the conformance suite runs: MCPRuntime, calling each tool that the scenario's server offers.
import { MCPRuntime } from "../../../../src/mcp/runtime.ts";

const url = process.argv.at(-1);
const scenario = process.env.MCP_CONFORMANCE_SCENARIO;
const given = JSON.parse(process.env.MCP_CONFORMANCE_CONTEXT ?? "{}");
const SAMPLES = { number: 2, integer: 2, string: "text", boolean: true };

const sample = ({ properties = {}, required = [] }) =>
  Object.fromEntries(required.map((name) => [name, SAMPLES[properties[name]?.type]]));

/** Belay contacts only configured addresses, so this looks up the token endpoint as an operator would. */
async function authentication() {
  if (scenario !== "auth/client-credentials-basic") return undefined;
  const read = async (path, base) => (await fetch(new URL(`/.well-known/${path}`, base))).json();
  const { authorization_servers } = await read("oauth-protected-resource/mcp", url);
  const { token_endpoint } = await read("oauth-authorization-server", authorization_servers[0]);
  return {
    type: "client_credentials",
    tokenUrl: token_endpoint,
    clientId: given.client_id,
    clientSecret: given.client_secret,
  };
}

const mcp = new MCPRuntime(
  { mcpServers: { s: { type: "http", url, auth: await authentication() } } },
  { servers: ["s"] },
);
await mcp.refresh();
const tools = await mcp.getTools();

function callsToMake() {
  if (given.toolCalls)
    return given.toolCalls.map((call) => [tools.find(({ name }) => name === `s__${call.name}`), call.arguments]);
  if (scenario === "json-schema-2020-12-preservation") return [[tools[1], { schema: tools[0].parameters }]];
  return tools.map((tool) => [tool, sample(tool.parameters)]);
}

for (const [tool, args] of callsToMake()) {
  const ctx = {
    signal: AbortSignal.timeout(20_000),
    progress() {},
    once: async (_key, work) => work(),
    // A person who fills in only what a form demands.
    interrupt: async (_key, { schema }) => sample({ ...schema, ...schema.anyOf[0] }),
  };
  // Compiles the schema, as a run would: one scenario watches for remote references being fetched.
  tool.parse(args);
  await tool.call(args, ctx);
}
const [{ state, reason }] = mcp.snapshot();
await mcp.close();
if (state !== "connected") throw new Error(reason);
