import { generateKeyPairSync } from "node:crypto";
import { vertexAiSearchTool, webSearchTool } from "belay/tools";
import { jwtVerify } from "jose";
import { describe, expect, it } from "vitest";
import { projectFolder } from "../service.ts";
import { bench, failure, serve } from "./bench.ts";

const searching = (tool) => {
  const { call } = bench(tool);
  return (query = "red cluster") => call(tool.name, { query });
};

const refuse = (response, status, body) => response.writeHead(status).end(JSON.stringify(body));

describe("web_search through SearXNG", () => {
  it("asks for JSON, lays out the first results, and reports engines that were silent", async () => {
    const results = [1, 2, 3].map((n) => ({
      title: `T${n}`,
      url: `https://x.test/${n}`,
      content: n > 1 ? null : "About",
    }));
    const { url, requests } = await serve(() => ({ results, unresponsive_engines: [["brave", "timeout"]] }));
    const tool = webSearchTool({ provider: "searxng", url: `${url}/searx/`, maxResults: 2, categories: ["it"] });
    const { text, gaps } = await searching(tool)("a&b=c");
    expect(requests[0].url).toBe("/searx/search?q=a%26b%3Dc&format=json&categories=it");
    expect(text).toBe("1. T1\nhttps://x.test/1\nAbout\n\n2. T2\nhttps://x.test/2");
    expect(gaps).toMatchObject([{ reason: "these search engines did not answer: brave" }]);
  });

  it("waits out a 429, and explains a 403 and a reply that is not JSON", async () => {
    const { url } = await serve((_, response, count) => response.writeHead([429, 403, 200][count - 1]).end("<html>"));
    const search = searching(webSearchTool({ provider: "searxng", url }));
    expect(await search()).toMatchObject({ ...failure("search.formats"), attempts: 2 });
    expect(await search()).toMatchObject(failure("sent no JSON"));
  });
});

describe("web_search through Google", () => {
  const google = async (respond) => {
    const { url, requests } = await serve(respond);
    return {
      requests,
      search: searching(webSearchTool({ provider: "google", apiKey: "key-123", url: `${url}/v1beta` })),
    };
  };
  const content = { parts: [{ text: "Hm.", thought: true }, { text: "A primary is lost." }] };

  it("gives the grounded answer with its sources", async () => {
    const groundingMetadata = {
      groundingChunks: [{ web: { uri: "https://x.test/a", title: "x.test" } }],
      groundingSupports: [{ segment: { text: "A primary" }, groundingChunkIndices: [0] }],
      searchEntryPoint: { renderedContent: "<div/>" },
    };
    const { search, requests } = await google(() => ({ candidates: [{ content, groundingMetadata }] }));
    expect(await search()).toMatchObject({
      text: "A primary is lost.\n\n1. x.test\nhttps://x.test/a\nA primary",
      data: { searchSuggestions: "<div/>" },
    });
    expect(requests[0]).toMatchObject({
      url: "/v1beta/models/gemini-flash-latest:generateContent",
      headers: { "x-goog-api-key": "key-123" },
    });
    expect(JSON.parse(requests[0].body).tools).toEqual([{ google_search: {} }]);
  });

  it("does not pass off an answer without sources as a finding", async () => {
    expect((await (await google(() => ({ candidates: [{ content }] }))).search()).text).toBe("Nothing was found.");
  });

  it("says why it was refused, without the key", async () => {
    const blocked = await google(() => ({ promptFeedback: { blockReason: "SAFETY" } }));
    const badKey = await google((_, response) => refuse(response, 400, { error: { message: "key-123 is not valid" } }));
    expect(await blocked.search()).toMatchObject(failure("SAFETY"));
    expect(await badKey.search()).toMatchObject(failure("answered 400: [hidden] is not valid"));
  });
});

describe("vertex_ai_search", () => {
  const BASE = "/projects/p/locations/global/collections/default_collection";
  const snippets = [
    { snippet: "Restore the <b>index</b>&nbsp;now", snippet_status: "SUCCESS" },
    { snippet: "No snippet is available for this page.", snippet_status: "NO_SNIPPET_AVAILABLE" },
  ];
  const results = [
    { document: { id: "1", derivedStructData: { title: "Red", link: "gs://b/red.pdf", snippets } } },
    { document: { id: "row-2", structData: { owner: "search" } } },
  ];

  it("searches an app with a token, and reads documents and records", async () => {
    const { url, requests } = await serve(() => ({ results }));
    const tool = vertexAiSearchTool(
      {},
      { project: "p", engine: "e", accessToken: "t", filter: 'lang: ANY("en")', url },
    );
    expect((await searching(tool)()).text).toBe(
      '1. Red\ngs://b/red.pdf\nRestore the index now\n\n2. row-2\n{"owner":"search"}',
    );
    expect(requests[0]).toMatchObject({
      url: `${BASE}/engines/e/servingConfigs/default_search:search`,
      headers: { authorization: "Bearer t" },
    });
    expect(JSON.parse(requests[0].body)).toMatchObject({
      query: "red cluster",
      pageSize: 5,
      filter: 'lang: ANY("en")',
    });
  });

  it("uses searchLite with an API key", async () => {
    const { url, requests } = await serve(() => ({}));
    const tool = vertexAiSearchTool({}, { project: "p", dataStore: "d", apiKey: "k", url });
    expect((await searching(tool)()).text).toBe("Nothing was found.");
    expect(requests[0].url).toBe(`${BASE}/dataStores/d/servingConfigs/default_search:searchLite`);
  });

  it("signs in as a service account, shares the token, and renews it in the same call", async () => {
    const { privateKey, publicKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });
    const tokens = await serve((_request, _response, count) => ({ access_token: `t${count}`, expires_in: 3600 }));
    let valid = "Bearer t1";
    const { url } = await serve(({ headers }, response) =>
      headers.authorization === valid ? { results } : refuse(response, 401, {}),
    );
    const private_key = privateKey.export({ type: "pkcs8", format: "pem" });
    const { dir } = projectFolder({
      "key.json": `\ufeff${JSON.stringify({ client_email: "bot@p.test", private_key, token_uri: tokens.url })}`,
    });
    const search = searching(
      vertexAiSearchTool({ dir }, { project: "p", engine: "e", credentialsFile: "key.json", url }),
    );

    expect(await Promise.all([search(), search()])).toMatchObject([{ outcome: "ok" }, { outcome: "ok" }]);
    valid = "Bearer t2";
    expect(await search()).toMatchObject({ outcome: "ok", attempts: 2 });
    expect(tokens.requests).toHaveLength(2);
    const { payload } = await jwtVerify(new URLSearchParams(tokens.requests[0].body).get("assertion"), publicKey);
    expect(payload).toMatchObject({
      iss: "bot@p.test",
      aud: tokens.url,
      scope: expect.stringContaining("cloud-platform"),
    });
  });

  it("never quotes a broken key file", async () => {
    const { dir } = projectFolder({ "key.json": "hunter2" });
    const { url } = await serve(() => ({}));
    const { text } = await searching(
      vertexAiSearchTool({ dir }, { project: "p", engine: "e", credentialsFile: "key.json", url }),
    )();
    expect(text).toBe("vertex_ai_search failed: credentialsFile cannot be read as the JSON key of a service account");
  });

  it("needs one thing to search, and one way to sign in", () => {
    expect(() => vertexAiSearchTool({}, { project: "p", apiKey: "k" })).toThrow("either engine or dataStore");
    expect(() => vertexAiSearchTool({}, { project: "p", engine: "e" })).toThrow("one of credentialsFile");
  });
});
