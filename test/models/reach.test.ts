import { expect, it } from "vitest";
import { Endpoint } from "../../src/models/endpoint.ts";
import { whyUnreachable } from "../../src/models/reach.ts";
import { listen } from "../listen.ts";

const listing = (...ids: string[]) => [200, { data: ids.map((id) => ({ id })) }];

/** The server gives `list` for a GET, and the status `route` for anything else. */
async function check([status, body], settings = {}, route = 405) {
  const methods = [];
  const { url } = await listen((req, res) => {
    methods.push(req.method);
    res.writeHead(req.method === "GET" ? status : route).end(JSON.stringify(body));
  });
  const endpoint = new Endpoint({ baseUrl: `${url}/v1`, model: "qwen3", apiKey: "sk-hunter2", ...settings }, "chat");
  const problem = await whyUnreachable(endpoint, "/chat/completions");
  expect(methods).not.toContain("POST");
  return problem;
}

it.each([
  ["a wrong address", [404], {}, /^model "qwen3" at http:.*\/v1: .*HTTP 404.*ends in \/v1/],
  [
    "a refused key",
    [401, { error: "bad key sk-hunter2" }],
    {},
    /the key is refused \(HTTP 401\)\. Check the API key\.$/,
  ],
  ["a misspelt model", listing("qwen3:8b", "gemma"), {}, /does not list this model; did you mean "qwen3:8b"/],
  ["a choice of models", listing("a", "b"), { model: undefined }, /no model is named.*"a", "b"/],
])("warns of %s", async (_what, list, settings, problem) => {
  expect(await check(list, settings, list[0])).toMatch(problem);
});

it.each([
  ["a gateway with no list", [404], {}],
  ["a gateway that refuses the list", [403], {}],
  ["a server that takes only POST", [405], {}],
  ["a web page in place of the list", [200, "<html>"], {}],
  ["a key that may not list", [401, { error: "Missing scopes: api.model.read" }], {}],
  ["a list with more pages", [200, { data: [{ id: "a" }], has_more: true }], {}],
  ["llama.cpp", [200, { data: [{ id: "a.gguf", owned_by: "llamacpp" }] }], {}],
  ["Ollama's tag", listing("qwen3:latest"), {}],
  ["a prefix", listing("models/qwen3"), {}],
  ["a variant", listing("qwen3"), { model: "qwen3:fast" }],
  ["a pattern", listing("openai/*"), {}],
  ["the only model", listing("a"), { model: undefined }],
  ["an Azure deployment", listing("a"), { provider: "azure" }],
  ["an alias at Anthropic", listing("claude-x-20260101"), { provider: "anthropic", model: "claude-x" }],
])("raises no alarm for %s", async (_what, list, settings) => {
  expect(await check(list, settings)).toBeUndefined();
});
