import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { loadProject } from "../../src/config/project.ts";
import { hashKey } from "../../src/config/settings.ts";
import { folder, load, refusal, variable } from "./folder.ts";

const KEY = "hunter2-0123456789abcdef";
const read = async (yaml, env, overrides) => (await load({ "belay.yaml": yaml }, env, overrides)).config;

test.each(["", "{}", "# nothing yet\n", "limits:\nmodels:\n"])("%j gives the defaults", async (yaml) => {
  const { dir, config } = await load({ "belay.yaml": yaml });
  expect(config).toMatchObject({ host: "127.0.0.1", port: 8787, database: join(dir, ".belay/belay.db"), models: {} });
  expect(config.limits).toMatchObject({ bodyBytes: 4 * 1024 * 1024, steps: 100 });
  expect(config.auth).toBeUndefined();
});

describe("layers", () => {
  test("flags beat the environment, which beats .env, which beats the file", async () => {
    const { config } = await load(
      {
        "belay.yaml": "port: 1\nhost: file\nsecretKey: file\ndrainMs: 5\nlimits: { steps: 7 }",
        ".env": "BELAY_PORT=2\nBELAY_HOST=dotenv\nBELAY_SECRET_KEY=dotenv",
      },
      { BELAY_PORT: "3", BELAY_HOST: "env" },
      { port: 0, host: undefined, limits: { idChars: 9 } },
    );
    expect(config).toMatchObject({ port: 0, host: "env", secretKey: "dotenv", drainMs: 5 });
    expect(config.limits).toMatchObject({ steps: 7, idChars: 9 });
  });

  test("the environment alone can configure a replica", async () => {
    const env = {
      BELAY_DATABASE_URL: "postgres://db/belay",
      BELAY_TEMPORAL_ADDRESS: "temporal:7233",
      BELAY_TEMPORAL_TLS: "1",
      BELAY_ALLOWED_HOSTS: "a.example, b.example",
      BELAY_LOG_LEVEL: "WARN",
      BELAY_DRAIN_MS: "60000",
    };
    expect((await load({}, env)).config).toMatchObject({
      database: "postgres://db/belay",
      temporal: { address: "temporal:7233", namespace: "default", taskQueue: "belay", tls: true },
      allowedHosts: ["a.example", "b.example"],
      logLevel: "warn",
      drainMs: 60_000,
    });
  });

  test.each(["", "tcp://10.0.0.1:8787"])("BELAY_PORT=%s is not taken for a port", async (BELAY_PORT) => {
    expect((await read("port: 1", { BELAY_PORT })).port).toBe(1);
  });

  test("a bad value is blamed on the layer that gave it", async () => {
    expect((await refusal(read("port: 1", { BELAY_PORT: "eighty" }))).message).toMatch(/^BELAY_PORT: port must be/);
    expect((await refusal(read("", { BELAY_TEMPORAL_TLS: "1" }))).message).toBe(
      "BELAY_TEMPORAL_TLS: temporal.address is required",
    );
  });

  test("a variable is not needed for a key that is overridden", async () => {
    expect((await read(`port: ${variable("PORT")}`, {}, { port: 5 })).port).toBe(5);
  });
});

test("variables work anywhere, and their values are never parsed", async () => {
  const yaml = `port: ${variable("PORT:-81")}\nsecretKey: $${variable("KEPT")}
auth: { apiKeys: [{ key: ${KEY}, tenant: a, user: ${variable("WHO")} }] }`;
  const user = `a: "b" # ${variable("c")} $& 0123456789`;
  expect(await read(yaml, { WHO: user })).toMatchObject({
    port: 81,
    secretKey: variable("KEPT"),
    auth: { apiKeys: [{ user }] },
  });
});

test("values are read as the person meant them", async () => {
  const config = await read(`
port: " 9000 "
allowUnauthenticated: yes
"host ": “localhost”
limits: { bodyBytes: 1_000_000 }
models: { default: { model: 4.10, extraBody: { top_p: 0.90 } } }
auth:
  apiKeys:
    - { key: 12345678901234567890, tenant: 007, user: True, roles: admin }`);
  expect(config).toMatchObject({
    port: 9000,
    allowUnauthenticated: true,
    host: "localhost",
    limits: { bodyBytes: 1_000_000 },
    models: { default: { model: "4.10", extraBody: { top_p: 0.9 } } },
    auth: { apiKeys: [{ key: "12345678901234567890", tenant: "007", user: "True", roles: ["admin"] }] },
  });
});

test("OIDC claims have defaults", async () => {
  const { auth } = await read("auth: { oidc: { issuer: https://id.example, audience: belay, claims: { user: a.b } } }");
  expect(auth).toMatchObject({ apiKeys: [], oidc: { claims: { tenant: "tenant", user: "a.b", roles: "roles" } } });
});

const keys = (...entries) => `auth:\n  apiKeys:\n${entries.map((entry) => `    - { ${entry} }\n`).join("")}`;

test.each([
  ["port: 1\nauht: {}", ':2: auht is not a known key; did you mean "auth"?'],
  ["auth:\n  api_keys: []", ':2: auth.api_keys is not a known key; did you mean "apiKeys"?'],
  ["auth:", ":1: auth has neither apiKeys nor oidc"],
  ["auth: {}", ":1: auth has neither apiKeys nor oidc"],
  ["auth:\n  apiKeys: []", ":1: auth has neither apiKeys nor oidc"],
  ["auth:\n  apiKeys:\n  oidc:", ":1: auth has neither apiKeys nor oidc"],
  [keys("key: hunter2, tenant: a, user: b"), ":3: auth.apiKeys[0].key must have at least 16 characters"],
  [keys("keyHash: hunter2, tenant: a, user: b"), ':3: auth.apiKeys[0].keyHash must be "sha256:"'],
  [keys("tenant: a, user: b"), ":3: auth.apiKeys[0] needs either key or keyHash"],
  [keys(`key: ${KEY}, user: b`), ":3: auth.apiKeys[0].tenant is required"],
  [keys(`key:${KEY}, tenant: a, user: b`), ':3: auth.apiKeys[0].key needs ": " after it'],
  [keys(`${KEY}, tenant: a, user: b`), ":3: auth.apiKeys[0] has something that is not a known key"],
  [keys(`key: ${variable("NOPE")}, tenant: a, user: b`), ":3: auth.apiKeys[0].key needs NOPE, which is not set"],
  [
    keys(`key: ${KEY}, tenant: a, user: b`, `keyHash: "${hashKey(KEY)}", tenant: c, user: d`),
    ":4: auth.apiKeys[1] has the same key as auth.apiKeys[0]",
  ],
  ["limits:\n  bodyBytes: 4MB", ":2: limits.bodyBytes must be a number, in digits"],
  ["limits:\n  steps: 1,500", ":2: limits.steps must be a number, in digits"],
  ["limits:\n  steps: 1.000", ":2: limits.steps must be a number, in digits"],
  ["limits:\n  steps: 1.5", ":2: limits.steps must be a whole number"],
  ["port: 70000", ":1: port must be at most 65535"],
  ["logLevel: warning", 'did you mean "warn"?'],
  ["experts:\n  a:\n    roles: admin, ops", ":3: experts.a.roles must be a list"],
  ["models:\n  default:\n    baseUrl: hunter2@localhost", ":3: models.default.baseUrl must be a full URL"],
  ["limits:\n\tsteps: 1", ":2: not valid YAML: indent with spaces, not tabs"],
  ["port: 1\nport: 2", ":2: not valid YAML: this key appears twice"],
  ["port: 1\n---\nauth: {}", ":2: not valid YAML: the file holds a second document"],
  ["port:1", ':1: must be made of "key: value" lines'],
  ["secretKey: *hunter2", ":1: not valid YAML: * must name an earlier anchor"],
  ["secretKey: !hunter2", ":1: not valid YAML: put quotes around"],
  ["secretKey: &hunter2", ":1: not valid YAML: put quotes around"],
  ["secretKey: |hunter2", ":1: not valid YAML"],
])("refuses %j, and quotes no secret", async (yaml, message) => {
  const error = await refusal(read(yaml));
  expect(error).toMatchObject({ code: "invalid_config", details: { file: "belay.yaml" } });
  expect(error.message).toContain(message);
  expect(error.message).not.toContain("hunter");
});

describe("a file that may hold the authentication is never overlooked", () => {
  test.each(["belay.yml", "Belay.YAML", "belay.json"])("%s is read", async (name) => {
    expect((await load({ [name]: { $schema: "x", port: 1 } })).config.port).toBe(1);
  });

  test.each([
    [{ "belay.yaml.txt": "" }, "rename it to belay.yaml"],
    [{ "belay.yaml": "", "belay.yml": "" }, "keep one"],
    [{ "belay.yaml/mounted": "" }, "belay.yaml: cannot be read"],
  ])("%j is refused", async (files, message) => {
    expect((await refusal(load(files))).message).toContain(message);
  });

  test("a dangling link and a missing folder are refused", async () => {
    const dir = folder();
    symlinkSync("gone", join(dir, "belay.yaml"));
    for (const path of [dir, join(dir, "gone")]) {
      await expect(loadProject({ dir: path, env: {} })).rejects.toMatchObject({ code: "invalid_config" });
    }
  });
});

test.each(["a key with spaces in it", "clé-0123456789-abcdef"])(
  "refuses the key %j, which no header carries",
  async (key) => {
    const { message } = await refusal(read({ auth: { apiKeys: [{ key, tenant: "a", user: "u" }] } }));
    expect(message).toContain("auth.apiKeys[0].key must have no spaces");
    expect(message).not.toContain(key);
  },
);

test("takes a name or an address as the host, and says that a URL is neither", async () => {
  for (const host of ["http://localhost:8787", "localhost:8787", "localhost/"])
    expect((await refusal(read("", {}, { host }))).message).toMatch(/host must be .* not a URL/);
  for (const host of ["::", "fe80::1%eth0", "0.0.0.0", "my_box.example"])
    expect((await read("", {}, { host })).host).toBe(host);
});
