import { z } from "zod";
import type { Tool, ToolContext } from "../../core/tool.ts";
import { HttpClient } from "../../net/http-client.ts";
import { defineTool, toolResult } from "../../tools/define-tool.ts";
import { parseJson } from "../../util/json.ts";
import { describeIssues } from "../../util/schema.ts";
import { abridge } from "../../util/text.ts";
import { durationMs } from "../options.ts";
import { CONNECT_TIMEOUT_MS, download } from "./http.ts";

const MAX_REPLY_BYTES = 5_000_000;
const SNIPPET_CHARS = 1000;

const client = new HttpClient({ connectTimeoutMs: CONNECT_TIMEOUT_MS });

export const endpoint = z.url({ protocol: /^https?$/ });

export const searchOptions = z.strictObject({
  maxResults: z.int().min(1).max(25).default(5),
  timeoutMs: durationMs.default(30_000),
});

export interface Findings {
  results: { title: string; url: string; snippet: string }[];
  /** What the service itself made of them. */
  answer?: string;
  /** For the caller alone. */
  extra?: object;
}

/** A reply with a 4xx status. */
export class Refusal extends Error {
  constructor(
    readonly status: number,
    message: string,
  ) {
    super(message);
  }
}

/** A tool that gives a query to `search`, and lays out what it finds. */
export function searchTool(
  about: { name: string; description: string } & z.output<typeof searchOptions>,
  search: (query: string, ctx: ToolContext) => Promise<Findings>,
): Tool {
  const { name, description, maxResults, timeoutMs } = about;
  return defineTool({
    name,
    description,
    timeoutMs,
    readOnly: true,
    retries: 2,
    schema: z.object({ query: z.string().trim().min(1).max(2000) }),
    async run({ query }, ctx) {
      const { answer, extra, results: all } = await search(query, ctx);
      const results = all.slice(0, maxResults).map((hit) => ({ ...hit, snippet: abridge(hit.snippet, SNIPPET_CHARS) }));
      const entries = results.map(({ title, url, snippet }, i) => [`${i + 1}. ${title}`, url, snippet].filter(Boolean));
      const text = [answer, ...entries.map((lines) => lines.join("\n"))].filter(Boolean).join("\n\n");
      return toolResult({ text: text || "Nothing was found.", data: { answer, results, ...extra } });
    },
  });
}

/** `path` below `base`, whatever path that has of its own. */
export function below(base: string, path: string): URL {
  const url = new URL(base);
  url.pathname = `${url.pathname.replace(/\/$/, "")}/${path}`;
  return url;
}

const complaint = z.union([
  z.object({ error: z.object({ message: z.string() }) }).transform(({ error }) => error.message),
  z.object({ error_description: z.string() }).transform((body) => body.error_description),
]);

/** A service's JSON reply, in the shape of `schema`. Errors never hold `secret`, even if the service repeats it. */
export async function askService<S extends z.ZodType>(
  url: URL,
  request: { headers?: Record<string, string>; body?: object; secret?: string; signal: AbortSignal },
  schema: S,
): Promise<z.output<S>> {
  const { body, secret, signal } = request;
  const isForm = body instanceof URLSearchParams;
  const type = body && { "content-type": isForm ? "application/x-www-form-urlencoded" : "application/json" };
  const headers = { accept: "application/json", ...type, ...request.headers };
  const post = body && ({ method: "POST", body: isForm ? String(body) : JSON.stringify(body) } as const);
  const { status, bytes } = await download(client, url, { ...post, headers, maxBytes: MAX_REPLY_BYTES, signal });
  const json = parseJson(bytes.toString());
  if (status >= 300) {
    const said = complaint.safeParse(json).data ?? "";
    const reason = abridge(secret ? said.replaceAll(secret, "[hidden]") : said, 500);
    throw new Refusal(status, `${url.host} answered ${status}${reason && `: ${reason}`}`);
  }
  const { data, error } = schema.safeParse(json);
  if (!error) return data;
  throw new Error(`${url.host} sent ${json ? `a reply of another shape: ${describeIssues(error.issues)}` : "no JSON"}`);
}
