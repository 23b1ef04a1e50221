import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { expect, it, onTestFinished } from "vitest";
import { visitIssuer } from "../issuer.ts";
import { startAuthorizationServer } from "../mcp/oauth/world.ts";
import { expertWith, startService } from "../service.ts";

const METADATA = "/.well-known/oauth-protected-resource";

it("lets an MCP client that knows only the address of /mcp sign in at the issuer", async () => {
  const issuer = await startAuthorizationServer({ jwtAudience: "belay" });
  const oidc = { issuer: issuer.url, audience: "belay", tenant: "acme", mcpScopes: ["read"] };
  const { url } = await startService({ auth: { oidc }, experts: [expertWith({})] });
  const kept = {};
  const keep = (name) => (value) => Object.assign(kept, { [name]: value });
  const redirectUrl = `${url}/editor`;
  const authProvider = {
    redirectUrl,
    clientMetadata: { redirect_uris: [redirectUrl], token_endpoint_auth_method: "none" },
    clientInformation: () => kept.client,
    saveClientInformation: keep("client"),
    tokens: () => kept.tokens,
    saveTokens: keep("tokens"),
    codeVerifier: () => kept.verifier,
    saveCodeVerifier: keep("verifier"),
    discoveryState: () => kept.discovery,
    saveDiscoveryState: keep("discovery"),
    redirectToAuthorization: keep("address"),
  };
  const transport = () => new StreamableHTTPClientTransport(new URL(`${url}/mcp`), { authProvider });
  const editor = new Client({ name: "editor", version: "1" });
  onTestFinished(() => editor.close());

  const first = transport();
  await expect(editor.connect(first)).rejects.toThrow(/Unauthorized/);
  expect(kept.address.searchParams.get("resource")).toBe(`${url}/mcp`);
  await first.finishAuth(new URLSearchParams(await visitIssuer(kept.address, "ann", url)));
  await editor.connect(transport());
  expect((await editor.listTools()).tools).toMatchObject([{ name: expect.stringContaining("probe") }]);
});

it("names the public address in the challenge and the metadata", async () => {
  const { url: issuer } = await startAuthorizationServer();
  const auth = { oidc: { issuer, audience: "belay" } };
  const { request } = await startService({ auth, publicUrl: "https://127.0.0.1/belay/" });
  expect((await request("POST", "/mcp", {})).headers.get("www-authenticate")).toBe(
    `Bearer realm="belay", resource_metadata="https://127.0.0.1/belay${METADATA}/mcp"`,
  );
  const expected = { resource: "https://127.0.0.1/belay/mcp", authorization_servers: [issuer] };
  expect((await request("GET", METADATA)).body).toMatchObject(expected);
});

it("publishes nothing where no issuer's tokens are accepted", async () => {
  const { request } = await startService({ auth: { apiKeys: [{ key: "k".repeat(24), tenant: "acme", user: "ann" }] } });
  expect((await request("POST", "/mcp", {})).headers.get("www-authenticate")).toBe('Bearer realm="belay"');
  expect((await request("GET", `${METADATA}/mcp`)).status).toBe(404);
});
