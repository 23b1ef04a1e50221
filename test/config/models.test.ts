import fc from "fast-check";
import { expect, test } from "vitest";
import { resolveModel } from "../../src/config/models.ts";

const local = "http://localhost:11434/v1";
const gateway = "https://gateway.example/v1";
const resolve = (models, env, name) => resolveModel({ models }, env, name);

test("with nothing configured there are no settings, and a key alone is enough", () => {
  expect(resolve({}, {})).toEqual({});
  expect(resolve({}, { OPENAI_API_KEY: "k" })).toEqual({ apiKey: "k" });
});

test("the environment is laid over models.default", () => {
  const models = { default: { model: "a", apiKey: "file", temperature: 0 } };
  const env = { BELAY_MODEL: "b", OPENAI_BASE_URL: gateway, OPENAI_API_KEY: "env" };
  expect(resolve(models, env)).toEqual({ model: "b", baseUrl: gateway, apiKey: "env", temperature: 0 });
  expect(resolve(models, { BELAY_MODEL: "offline" })).toEqual({ provider: "offline" });
});

test("the file's credentials stay behind when the environment moves the endpoint", () => {
  const models = { default: { model: "a", baseUrl: gateway, apiKey: "file", headers: { token: "t" } } };
  expect(resolve(models, { OPENAI_BASE_URL: local })).toEqual({ model: "a", baseUrl: local });
});

test("a bare id, or an entry with no endpoint, uses the default endpoint but not the default model's tuning", () => {
  const models = { default: { model: "a", baseUrl: local, apiKey: "k", vision: true }, exact: { temperature: 0 } };
  expect(resolve(models, {}, "constructor")).toEqual({ model: "constructor", baseUrl: local, apiKey: "k" });
  expect(resolve(models, {}, "exact")).toEqual({ model: "a", baseUrl: local, apiKey: "k", temperature: 0 });
});

test("an entry or a fallback gets the key that the environment holds for its endpoint", () => {
  const models = { default: { baseUrl: local, fallback: { provider: "openai" } }, big: { baseUrl: `${gateway}/` } };
  expect(resolve(models, { OPENAI_API_KEY: "k" })).toEqual({
    baseUrl: local,
    fallback: { provider: "openai", apiKey: "k" },
  });
  expect(resolve(models, { OPENAI_API_KEY: "k", OPENAI_BASE_URL: gateway }, "big").apiKey).toBe("k");
});

test("OPENAI_API_KEY reaches only OpenAI and OPENAI_BASE_URL, whatever the settings", () => {
  const openai = "https://api.openai.com/v1";
  const baseUrl = fc.constantFrom(local, gateway, `${gateway}/other`, openai, "https://api.openai.com.example/v1");
  const some = (shape) => fc.record(shape, { requiredKeys: [] });
  const endpoint = { baseUrl, provider: fc.constantFrom("openai", "azure", "offline"), apiKey: fc.constant("own") };
  const entry = some({ ...endpoint, fallback: some(endpoint) });
  const envs = some({ OPENAI_BASE_URL: baseUrl, AZURE_OPENAI_ENDPOINT: baseUrl });
  const names = fc.constantFrom(undefined, "named", "bare");
  fc.assert(
    fc.property(some({ default: entry, named: entry }), envs, names, (models, env, name) => {
      const model = resolve(models, { ...env, OPENAI_API_KEY: "secret" }, name);
      for (const used of [model, model.fallback].filter((settings) => settings?.apiKey === "secret")) {
        const target = used.baseUrl ?? (used.provider === "azure" ? "an Azure endpoint" : openai);
        expect([openai, env.OPENAI_BASE_URL]).toContain(target);
      }
    }),
    { seed: 1, numRuns: 3000 },
  );
});

test("Anthropic's key alone is enough, but moves no model that is configured otherwise", () => {
  const env = { ANTHROPIC_API_KEY: "a" };
  const claude = { provider: "anthropic", apiKey: "a" };
  expect(resolve({ default: { model: "m" } }, env)).toEqual({ ...claude, model: "m" });
  expect(resolve({}, env, "other")).toEqual({ ...claude, model: "other" });
  expect(resolve({}, { ...env, OPENAI_API_KEY: "o" })).toEqual({ apiKey: "o" });
  for (const own of [{ baseUrl: local }, { apiKey: "file" }, { provider: "offline" }])
    expect(resolve({ default: own }, env)).toEqual(own);
});

test("each provider's key and address stay with that provider", () => {
  const env = { ANTHROPIC_API_KEY: "a", ANTHROPIC_BASE_URL: gateway, OPENAI_API_KEY: "o", OPENAI_BASE_URL: local };
  const claude = { provider: "anthropic", baseUrl: gateway, apiKey: "a" };
  expect(resolve({ default: { provider: "anthropic", fallback: { baseUrl: local } } }, env)).toEqual({
    ...claude,
    fallback: { baseUrl: local, apiKey: "o" },
  });
  expect(resolve({ default: { fallback: { provider: "anthropic" } } }, env).fallback).toEqual(claude);
  expect(resolve({ far: { provider: "anthropic", baseUrl: local } }, env, "far").apiKey).toBeUndefined();
});
