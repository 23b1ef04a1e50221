// Belay's part in a scenario of the conformance suite: it calls each tool that the scenario's server offers.
import { join } from "node:path";
import { MCPRuntime } from "belay";
import { folder } from "../../../config/folder.ts";
import { startBelay } from "../../../mcp/oauth/world.ts";

const SAMPLES = { number: 2, integer: 2, string: "text", boolean: true };
/** The scenario about client metadata expects this very address as the client's id. Nobody fetches it. */
const METADATA_URL = "https://conformance-test.local/client-metadata.json";
/** A person would give up after signing in this often for one question. */
const MAX_SIGN_INS = 3;

const sample = ({ properties = {}, required = [] }) =>
  Object.fromEntries(required.map((name) => [name, SAMPLES[properties[name]?.type]]));

export async function play({ url, scenario, given }) {
  const entry = { type: "http", url, connectTimeoutMs: 60_000, approval: "never" };
  if (scenario.startsWith("auth/client-credentials-"))
    return callTools({ ...entry, auth: await clientCredentials(url, given) }, scenario, given);
  if (!scenario.startsWith("auth/")) return callTools(entry, scenario, given);
  const clientId = scenario === "auth/basic-cimd" ? METADATA_URL : given.client_id;
  return signInAndAsk({ ...entry, auth: clientId && { type: "oauth", clientId, clientSecret: given.client_secret } });
}

/** Uses the whole service, as a person who signs in whenever a reply asks for it. */
async function signInAndAsk(entry) {
  const { ann, belay } = await startBelay(
    { tickets: entry },
    { database: ":memory:", secretKey: "a key for one scenario only" },
  );
  const ask = async () => {
    await ann.chat("[]");
    return ann.ask((await ann.server()).tools[0]?.remoteName);
  };
  try {
    for (let signIns = 0; ; signIns++) {
      const { gaps, toolCalls } = await ask();
      if (toolCalls[0]?.outcome === "ok") return;
      if (signIns === MAX_SIGN_INS || !gaps.some(({ kind }) => kind === "sign_in"))
        throw new Error(JSON.stringify(gaps));
      const { status, text } = await ann.signIn();
      if (status !== 303) throw new Error(text);
    }
  } finally {
    await belay.close();
  }
}

/** An entry with client credentials names its token endpoint, so this looks it up as an operator would. */
async function clientCredentials(url, { client_id: clientId, client_secret: clientSecret, private_key_pem: key }) {
  const read = async (path, base) => (await fetch(new URL(`/.well-known/${path}`, base))).json();
  const { authorization_servers } = await read("oauth-protected-resource/mcp", url);
  const { token_endpoint: tokenUrl, issuer } = await read("oauth-authorization-server", authorization_servers[0]);
  const privateKey = key && { file: join(folder({ key }), "key"), audience: issuer };
  return { type: "client_credentials", tokenUrl, clientId, clientSecret, privateKey };
}

async function callTools(entry, scenario, given) {
  const mcp = new MCPRuntime({ mcpServers: { s: entry } }, { servers: ["s"] });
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
}
