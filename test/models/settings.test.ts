import { expect, test } from "vitest";
import { modelSettingsFromEnv } from "../../src/models/settings.ts";

const local = "http://localhost:11434/v1";
const azure = { AZURE_OPENAI_ENDPOINT: "https://team.openai.azure.com", AZURE_OPENAI_API_KEY: "azure" };

test.each([
  ["nothing from blanks", { OPENAI_API_KEY: " ", OPENAI_BASE_URL: "" }, {}],
  ["a key alone", { OPENAI_API_KEY: "sk\n" }, { apiKey: "sk" }],
  [
    "a base URL without Azure's key",
    { ...azure, OPENAI_BASE_URL: local, BELAY_MODEL: "m" },
    { baseUrl: local, model: "m" },
  ],
  [
    "Azure without OpenAI's key",
    { ...azure, OPENAI_API_KEY: "sk", AZURE_OPENAI_DEPLOYMENT: "d", OPENAI_API_VERSION: "2024-10-21" },
    { provider: "azure", baseUrl: azure.AZURE_OPENAI_ENDPOINT, apiKey: "azure", model: "d", apiVersion: "2024-10-21" },
  ],
  ["offline mode despite a key", { BELAY_MODEL: "offline", OPENAI_API_KEY: "sk" }, { provider: "offline" }],
])("reads %s", (_name, env, settings) => {
  expect(modelSettingsFromEnv(env)).toStrictEqual(settings);
});

test("names the variable that holds a bad URL", () => {
  expect(() => modelSettingsFromEnv({ OPENAI_BASE_URL: "localhost:11434" })).toThrow(/^OPENAI_BASE_URL/);
});
