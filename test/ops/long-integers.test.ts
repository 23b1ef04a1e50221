import { text } from "node:stream/consumers";
import { fileURLToPath } from "node:url";
import { expect, it, onTestFinished } from "vitest";
import { serveOps } from "../../src/ops/index.ts";
import { LongInteger } from "../../src/util/json-text.ts";
import { listen } from "../listen.ts";
import { connectInService } from "../mcp/harness.ts";

const DIGITS = "7340032118845512193";
const FOUND = `{"took":1,"timed_out":false,"_shards":{"total":1,"successful":1},
  "hits":{"total":{"value":1,"relation":"eq"},"hits":[{"_index":"a","_id":"1","_source":{"id":${DIGITS}}}]}}`;

const entries = {
  "in this process": (env) => ({ builtin: "opensearch", env }),
  "on stdio": (env) => ({
    command: process.execPath,
    args: [fileURLToPath(new URL("stdio-server.mjs", import.meta.url)), "opensearch"],
    env,
  }),
  async "over HTTP"(env) {
    const serving = await serveOps("opensearch", { env, http: { port: 0 } });
    onTestFinished(() => serving.close());
    return { url: serving.url };
  },
};

it.each(Object.keys(entries))("a query and a document keep their digits %s", async (where) => {
  const queries = [];
  const cluster = await listen(async (request, response) => {
    queries.push(await text(request));
    response.writeHead(200, { "content-type": "application/json" }).end(FOUND);
  });
  const env = { OPENSEARCH_URL: cluster.url };
  const { call } = await connectInService(await entries[where](env));
  const id = new LongInteger(DIGITS);
  const reply = await call("os_search", { index: "a", query: { term: { id } } });
  expect(queries).toEqual([expect.stringContaining(`{"term":{"id":${DIGITS}}}`)]);
  expect(reply.text).toBe(`{"total":1,"tookMs":1,"hits":[{"index":"a","id":"1","document":{"id":${DIGITS}}}]}`);
  expect(reply.data.hits[0].document).toEqual({ id });
});
