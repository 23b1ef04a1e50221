import { createHash, createHmac } from "node:crypto";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { expect, it } from "vitest";
import { createOpsServer } from "../../src/ops/index.ts";
import { folder } from "../config/folder.ts";
import { against, json } from "./opensearch-stand-in.ts";

const KEYS = { AWS_ACCESS_KEY_ID: "AKID", AWS_SECRET_ACCESS_KEY: "hunter2", AWS_SESSION_TOKEN: "session/token+" };
const FOUND = {
  took: 1,
  timed_out: false,
  _shards: { total: 1, successful: 1 },
  hits: { total: { value: 0, relation: "eq" }, hits: [] },
};
const signedWith = (env) => (host) => ({
  OPENSEARCH_URL: `http://${host}`,
  OPENSEARCH_AWS_REGION: "eu-west-1",
  ...env,
});

const sha256 = (data) => createHash("sha256").update(data).digest("hex");
const encode = (part) =>
  encodeURIComponent(part).replace(/[!'()*]/g, (char) => `%${char.charCodeAt(0).toString(16).toUpperCase()}`);

/** Works out the signature of a request as it arrived, by the steps of Signature Version 4. */
function signatureOf({ method, url, headers }, body, scope, secret) {
  const { pathname, searchParams } = new URL(url, "http://127.0.0.1");
  const names = /SignedHeaders=([^,]+)/.exec(headers.authorization)[1];
  const canonical = [
    method,
    pathname.split("/").map(encode).join("/"),
    Array.from(searchParams, (pair) => pair.map(encode).join("="))
      .sort()
      .join("&"),
    ...names.split(";").map((name) => `${name}:${headers[name]}`),
    "",
    names,
    sha256(body),
  ];
  const toSign = ["AWS4-HMAC-SHA256", headers["x-amz-date"], scope, sha256(canonical.join("\n"))].join("\n");
  const hmac = (key, data) => createHmac("sha256", key).update(data).digest();
  return [...scope.split("/"), toSign].reduce(hmac, `AWS4${secret}`).toString("hex");
}

it.each(["es", "aoss"])("signs the path, query and body that it sends to %s", async (service) => {
  let body: string;
  const respond = async (response, request) => {
    body = await text(request);
    json(FOUND)(response);
  };
  const { call, requests } = await against(respond, signedWith({ ...KEYS, OPENSEARCH_AWS_SERVICE: service }));
  await call("os.search", { index: "é(1),b", query: "größe:😀", sort: "a b*:desc", include_hidden: true });
  const [{ headers }] = requests;
  const scope = `${headers["x-amz-date"].slice(0, 8)}/eu-west-1/${service}/aws4_request`;
  expect(headers).toMatchObject({ "x-amz-security-token": "session/token+", "x-amz-content-sha256": sha256(body) });
  expect(headers.authorization).toBe(
    `AWS4-HMAC-SHA256 Credential=AKID/${scope}, SignedHeaders=host;x-amz-content-sha256;x-amz-date;x-amz-security-token, ` +
      `Signature=${signatureOf(requests[0], body, scope, "hunter2")}`,
  );
});

it("reads a profile's keys from the file anew for each request", async () => {
  const file = join(folder({}), "credentials");
  const profile = (name, id) =>
    `[${name}]\r\n# aws_access_key_id = OLD\r\naws_access_key_id = ${id}\r\naws_secret_access_key=s\r\n`;
  const env = { AWS_SHARED_CREDENTIALS_FILE: file, AWS_PROFILE: "ops" };
  const { call, failure, requests } = await against(json(FOUND), signedWith(env));
  expect(await failure("os.health")).toContain("Cannot read AWS_SHARED_CREDENTIALS_FILE");
  writeFileSync(file, profile("ops-admin", "OTHER"));
  expect(await failure("os.health")).toContain('no keys for the profile "ops"');
  for (const id of ["FIRST", "RENEWED"]) {
    writeFileSync(file, profile("default", "OTHER") + profile("ops", id));
    await call("os.search", { index: "logs" });
  }
  expect(requests.map(({ headers }) => /Credential=(\w+)/.exec(headers.authorization)[1])).toEqual([
    "FIRST",
    "RENEWED",
  ]);
});

it("does not use keys unless it is given a region", async () => {
  const { call, requests } = await against(json(FOUND), signedWith({ ...KEYS, OPENSEARCH_AWS_REGION: "" }));
  await call("os.search", { index: "logs" });
  expect(JSON.stringify(requests[0].headers)).not.toMatch(/authorization|x-amz/);
});

it.each([
  [{}, "needs AWS_ACCESS_KEY_ID"],
  [{ ...KEYS, OPENSEARCH_AWS_REGION: "eu/west" }, "must be a region"],
  [{ ...KEYS, OPENSEARCH_AWS_SERVICE: "s3" }, '"es", or "aoss"'],
  [{ ...KEYS, OPENSEARCH_USERNAME: "ann", OPENSEARCH_PASSWORD: "p" }, "not both"],
])("refuses the settings %j", async (env, message) => {
  await expect(createOpsServer("opensearch", { env: signedWith(env)("127.0.0.1:1") })).rejects.toThrow(message);
});

it.each([
  [
    403,
    { Message: "User: anonymous is not authorized to perform: es:ESHttpGet" },
    /es:ESHttpGet.*set OPENSEARCH_AWS_REGION/,
  ],
  [401, { Message: "Your request: '/_cluster/reroute' is not allowed." }, /reroute' is not allowed\.$/],
  [403, { message: "The security token session/token+ is expired" }, /token \*\*\* is expired.*AWS keys/],
  [
    403,
    { message: "The signature does not match.\n\nThe Canonical String was 'GET" },
    /does not match\. Check the AWS keys/,
  ],
])("passes on Amazon's %i %j", async (status, body, expected) => {
  const { failure } = await against(json(body, status), signedWith(KEYS));
  expect(await failure("os.health")).toMatch(expected);
});
