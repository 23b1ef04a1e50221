import { z } from "zod";
import type { Tool, ToolContext } from "../../core/tool.ts";
import { readOptions, word } from "../options.ts";
import { askService, below, endpoint, type Findings, Refusal, searchOptions, searchTool } from "./search-api.ts";

const googleOptions = searchOptions.extend({
  provider: z.literal("google"),
  apiKey: word.describe("A key for the Gemini API."),
  model: word.default("gemini-flash-latest"),
  url: endpoint.default("https://generativelanguage.googleapis.com/v1beta"),
});

const searxngOptions = searchOptions.extend({
  provider: z.literal("searxng"),
  url: endpoint.describe("Where your instance is."),
  language: word.optional(),
  categories: z.array(word).optional(),
  headers: z.record(word, z.string()).optional().describe("For a proxy in front of it."),
});

export const webSearchOptions = z.discriminatedUnion("provider", [googleOptions, searxngOptions]);

/** `web_search`, through Google (the Gemini API's grounding with Google Search) or your own SearXNG. */
export function webSearchTool(options: z.input<typeof webSearchOptions>): Tool {
  const own = readOptions(webSearchOptions, options, "webSearchTool");
  return searchTool({ ...own, name: "web_search", description: "Searches the web." }, (query, ctx) =>
    own.provider === "google" ? askGoogle(query, own, ctx) : askSearxng(query, own, ctx),
  );
}

const text = z.string().catch("");

const grounding = z.object({
  groundingChunks: z.array(z.object({ web: z.object({ uri: text, title: text }).optional() })).default([]),
  groundingSupports: z
    .array(z.object({ segment: z.object({ text }).optional(), groundingChunkIndices: z.array(z.int()).default([]) }))
    .default([]),
  searchEntryPoint: z.object({ renderedContent: text }).optional(),
});

const googleReply = z.object({
  candidates: z
    .array(
      z.object({
        content: z
          .object({ parts: z.array(z.object({ text, thought: z.boolean().optional() })).default([]) })
          .optional(),
        groundingMetadata: grounding.prefault({}),
      }),
    )
    .default([]),
  promptFeedback: z.object({ blockReason: text }).optional(),
});

async function askGoogle(query: string, options: z.output<typeof googleOptions>, ctx: ToolContext): Promise<Findings> {
  const { apiKey, model, url } = options;
  const body = { contents: [{ parts: [{ text: `Search the web for: ${query}` }] }], tools: [{ google_search: {} }] };
  const request = { headers: { "x-goog-api-key": apiKey }, body, secret: apiKey, signal: ctx.signal };
  const { candidates, promptFeedback } = await askService(
    below(url, `models/${model}:generateContent`),
    request,
    googleReply,
  );
  const [reply] = candidates;
  if (!reply) throw new Error(`Google gave no answer: ${promptFeedback?.blockReason || "it named no reason"}`);

  const { groundingChunks, groundingSupports, searchEntryPoint } = reply.groundingMetadata;
  const results = groundingChunks.flatMap(({ web }, index) => {
    const claims = groundingSupports.filter(({ groundingChunkIndices }) => groundingChunkIndices.includes(index));
    return web
      ? [{ title: web.title, url: web.uri, snippet: claims.map(({ segment }) => segment?.text).join(" ") }]
      : [];
  });
  // With no sources, the text is only what Google's model believes, and must not pass for a finding.
  const parts = results.length > 0 ? reply.content?.parts.filter(({ thought }) => !thought) : undefined;
  return {
    results,
    answer: parts?.map((part) => part.text).join(""),
    extra: { searchSuggestions: searchEntryPoint?.renderedContent },
  };
}

const searxngReply = z.object({
  results: z.array(z.object({ title: text, url: text, content: text })),
  unresponsive_engines: z.array(z.array(z.unknown())).catch([]),
});

async function askSearxng(
  query: string,
  options: z.output<typeof searxngOptions>,
  ctx: ToolContext,
): Promise<Findings> {
  const { headers, language, categories } = options;
  const url = below(options.url.replace(/\/search\/?$/, ""), "search");
  for (const [key, value] of Object.entries({
    q: query,
    format: "json",
    language,
    categories: categories?.join(","),
  })) {
    if (value) url.searchParams.set(key, value);
  }
  const reply = await askService(url, { headers, signal: ctx.signal }, searxngReply).catch((error: unknown) => {
    if (!(error instanceof Refusal && error.status === 403)) throw error;
    throw new Error(`${error.message}; SearXNG does so unless search.formats in its settings.yml lists json`);
  });
  const silent = reply.unresponsive_engines.map(([engine]) => engine).join(", ");
  if (silent) ctx.reportGap({ tool: "web_search", reason: `these search engines did not answer: ${silent}` });
  return { results: reply.results.map(({ title, url, content }) => ({ title, url, snippet: content })) };
}
