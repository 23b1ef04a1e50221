import { scriptedModel } from "belay/testing";
import { expect, it } from "vitest";
import { corsSchema } from "../../src/config/cors-settings.ts";
import { expertWith, startService } from "../service.ts";

const PAGE = "https://portal.example.com";
const KEY = "the-key-of-the-portal";
const CHAT = "/api/v1/experts/probe/chat";
const OTHERS = ["http://portal.example.com", `${PAGE}:8443`, `${PAGE}.example.org`, "https://example.com", "null"];

const serve = (config: object) =>
  startService({ files: { "belay.yaml": config }, experts: [expertWith({})], model: scriptedModel(() => "Hi") });
const from = (origin: string, headers = {}) => ({ headers: { origin, ...headers } });
const allowed = ({ status, headers }) => [status, headers.get("access-control-allow-origin")];

it("lets a listed page send a preflight with no key, and read replies, streams and errors", async () => {
  const auth = { apiKeys: [{ key: KEY, tenant: "a", user: "ann" }] };
  const { request, get, as } = await serve({ auth, cors: { origins: [PAGE] } });
  const asks = {
    "access-control-request-method": "PATCH",
    "access-control-request-headers": "authorization,idempotency-key",
  };
  const preflight = await request("OPTIONS", CHAT, undefined, from(PAGE, asks));
  expect(allowed(preflight)).toEqual([204, PAGE]);
  expect(preflight.headers.get("access-control-allow-headers")).toBe("authorization,idempotency-key");
  expect(preflight.headers.get("access-control-allow-methods")).toContain("PATCH");
  expect(preflight.headers.has("access-control-allow-credentials")).toBe(false);

  const stream = await as(KEY).request("POST", CHAT, { message: "Hi", stream: true }, from(PAGE));
  expect(allowed(stream)).toEqual([200, PAGE]);
  expect(stream.headers.get("access-control-expose-headers")?.split(",")).toEqual(
    expect.arrayContaining(["x-run-id", "x-last-event-id", "retry-after"]),
  );
  expect(allowed(await get("/me", from(PAGE)))).toEqual([401, PAGE]);
  expect(allowed(await get("/nothing", from(PAGE)))).toEqual([404, PAGE]);
  for (const origin of OTHERS) {
    expect(allowed(await request("OPTIONS", CHAT, undefined, from(origin, asks)))).toEqual([405, null]);
    expect(allowed(await as(KEY).get("/me", from(origin)))).toEqual([200, null]);
  }
});

it("with no authentication, serves exactly the listed origins, as of the last reload", async () => {
  const { request, get, post, write } = await serve({ cors: { origins: [`${PAGE}/`] } });
  const chatFrom = async (origin: string) => allowed(await request("POST", CHAT, { message: "Hi" }, from(origin)));
  expect(await chatFrom(PAGE)).toEqual([200, PAGE]);
  for (const origin of OTHERS) expect(await chatFrom(origin)).toEqual([403, null]);
  write("belay.yaml", {});
  await post("/reload");
  expect(await chatFrom(PAGE)).toEqual([403, null]);
  expect((await get("/threads")).body.threads).toHaveLength(1);
});

it.each([
  ["HTTPS://Portal.Example.com:443/", PAGE],
  ["http://[::1]:5173", "http://[::1]:5173"],
  ["https://bücher.example", "https://xn--bcher-kva.example"],
])("reads the origin %s as a browser sends it", (written, origin) => {
  expect(corsSchema.parse({ origins: [written] }).origins).toEqual([origin]);
});

it.each([
  ["*", "cannot have a wildcard"],
  ["https://*.example.com", "cannot have a wildcard"],
  ["localhost:5173", "must be a scheme and a host"],
  ["null", "must be a scheme and a host"],
  [`${PAGE}/app`, `must be only an origin, ${PAGE},`],
  ["https://ann:secret@portal.example.com", `must be only an origin, ${PAGE},`],
])("does not start with the origin %s", async (origin, reason) => {
  const message = await serve({ cors: { origins: [origin] } }).catch((error) => error.message);
  expect(message).toMatch(/belay\.yaml.*cors\.origins/);
  expect(message).toContain(reason);
  expect(message).not.toContain("secret");
});
