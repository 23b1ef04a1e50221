import { z } from "zod";
import { BelayError } from "../../core/errors.ts";
import { TOOL_NAME, type Tool } from "../../core/tool.ts";
import { encodeJson } from "../../util/json-text.ts";
import { restricting } from "../../util/restricting.ts";
import { type ProjectSettings, projectPath, readOptions, word } from "../options.ts";
import { htmlToText } from "./html.ts";
import { askService, below, endpoint, type Findings, Refusal, searchOptions, searchTool } from "./search-api.ts";
import { ServiceAccount } from "./service-account.ts";

const id = z.string().regex(/^[\w.:-]+$/, "must be an id alone, not a path");

const hasOne = (...values: unknown[]): boolean => values.filter(Boolean).length === 1;

export const vertexAiSearchOptions = searchOptions
  .extend({
    project: id,
    location: id.default("global"),
    engine: id.optional().describe("The id of a search app."),
    dataStore: id.optional(),
    servingConfig: id.default("default_search"),
    filter: restricting(word).optional().describe("A filter expression for every search."),
    credentialsFile: word.optional().describe("The JSON key of a service account."),
    accessToken: word.optional(),
    apiKey: word.optional().describe("Works only for public websites."),
    name: z.string().regex(TOOL_NAME).default("vertex_ai_search"),
    description: word.default("Searches the organisation's own documents."),
    url: endpoint.optional().describe("Default: Google's endpoint for the location."),
  })
  .refine(({ engine, dataStore }) => hasOne(engine, dataStore), "needs either engine or dataStore")
  .refine(
    ({ credentialsFile, accessToken, apiKey }) => hasOne(credentialsFile, accessToken, apiKey),
    "needs one of credentialsFile, accessToken and apiKey",
  );

const text = z.string().catch("");
const snippet = z.object({ snippet: text, snippet_status: text });

const document = z.object({
  id: text,
  structData: z.record(z.string(), z.unknown()).optional(),
  derivedStructData: z.object({ title: text, link: text, snippets: z.array(snippet).catch([]) }).prefault({
    title: "",
    link: "",
    snippets: [],
  }),
});

const searchReply = z.object({ results: z.array(z.object({ document })).default([]) });

/** `vertex_ai_search`: searches one app or data store of Vertex AI Search. */
export function vertexAiSearchTool(settings: ProjectSettings, options: z.input<typeof vertexAiSearchOptions>): Tool {
  const own = readOptions(vertexAiSearchOptions, options, "vertexAiSearchTool");
  const { project, location, engine, dataStore, servingConfig, apiKey, credentialsFile, filter, maxResults } = own;
  const account = credentialsFile ? new ServiceAccount(projectPath(settings, credentialsFile)) : undefined;
  const base = own.url ?? `https://${location === "global" ? "" : `${location}-`}discoveryengine.googleapis.com/v1`;
  const collection = `projects/${project}/locations/${location}/collections/default_collection`;
  const searched = engine ? `engines/${engine}` : `dataStores/${dataStore}`;
  const url = below(
    base,
    `${collection}/${searched}/servingConfigs/${servingConfig}:${apiKey ? "searchLite" : "search"}`,
  );

  return searchTool(own, async (query, { signal }) => {
    const secret = apiKey ?? own.accessToken ?? (await account?.token(signal)) ?? "";
    const headers: Record<string, string> = apiKey
      ? { "x-goog-api-key": secret }
      : { authorization: `Bearer ${secret}` };
    const body = { query, filter, pageSize: maxResults, contentSearchSpec: { snippetSpec: { returnSnippet: true } } };
    const reply = await askService(url, { headers, body, secret, signal }, searchReply).catch((error: unknown) => {
      if (!(account && error instanceof Refusal && error.status === 401)) throw error;
      account.forget(secret);
      throw new BelayError("tool_not_run", error.message, { retryable: true });
    });
    return { results: await Promise.all(reply.results.map((result) => findingOf(result.document))) };
  });
}

/** A structured record has no snippets, and stands for itself. */
async function findingOf(found: z.output<typeof document>): Promise<Findings["results"][number]> {
  const { title, link, snippets } = found.derivedStructData;
  const usable = snippets.filter(({ snippet_status }) => snippet_status !== "NO_SNIPPET_AVAILABLE");
  const { text: plain } = await htmlToText(usable.map((each) => each.snippet).join(" … "));
  return { title: title || found.id, url: link, snippet: plain || (encodeJson(found.structData) ?? "") };
}
