import { generateKeyPairSync } from "node:crypto";
import { join } from "node:path";
import { expect, it } from "vitest";
import { folder } from "../config/folder.ts";
import { connect } from "./harness.ts";
import { startAuthorizationServer, startBelay } from "./oauth/world.ts";
import { serve } from "./servers.ts";

const utf16 = (text: string) => Buffer.from(text, "utf16le");

it.each([
  ["UTF-8 with a mark", Buffer.from("\ufeffabc.123\r\n")],
  ["UTF-16", utf16("\ufeffabc.123\r\n")],
  ["big-endian UTF-16", utf16("\ufeffabc.123\r\n").swap16()],
  ["UTF-16 after the word Bearer", utf16("\ufeffBearer abc.123")],
])("reads a token in %s, from a file or a command", async (_encoding, bytes) => {
  const file = join(folder({ token: bytes }), "token");
  const command = [process.execPath, "-e", "process.stdout.write(fs.readFileSync(process.argv[1]))", file];
  for (const source of [{ file }, { command }]) {
    const seen = new Set();
    const server = await serve("http", ({ headers }) => !!seen.add(headers.authorization));
    await connect({ ...server.entry, auth: { type: "bearer", ...source } }).names();
    expect([...seen]).toEqual(["Bearer abc.123"]);
  }
});

it.each([
  ["rsa", { modulusLength: 2048 }],
  ["ec", { namedCurve: "P-256" }],
  ["ed25519", {}],
])("signs token requests with a tenant's %s key, and names a file that holds none", async (type, options) => {
  const issuer = await startAuthorizationServer();
  const { publicKey, privateKey } = generateKeyPairSync(type, options);
  await issuer.addClient({
    client_id: "belay",
    grant_types: ["client_credentials"],
    response_types: [],
    token_endpoint_auth_method: "private_key_jwt",
    jwks: { keys: [{ ...publicKey.export({ format: "jwk" }), kid: "one" }] },
  });
  const { entry } = await serve("http", ({ headers }) => issuer.secrets.includes(`${headers.authorization}`.slice(7)));
  const perTenant = {
    acme: { privateKey: { file: "key.pem", id: "one" } },
    globex: { privateKey: { file: "no.pem" } },
  };
  const auth = {
    type: "client_credentials",
    tokenUrl: `${issuer.url}/token`,
    clientId: "belay",
    clientSecret: "unused",
    perTenant,
  };
  const files = {
    "key.pem": privateKey.export({ format: "pem", type: "pkcs8" }),
    "no.pem": "no key",
    "mcp-config/servers.json": { mcpServers: { tickets: { ...entry, auth } } },
  };
  const { ann, stranger } = await startBelay({ tickets: entry }, { files, mcpServers: undefined });
  expect((await ann.ask("echo")).gaps).toEqual([]);
  expect((await stranger.ask("echo")).gaps[0].reason).toContain("no.pem holds no unencrypted");
});
