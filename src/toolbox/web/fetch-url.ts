import { lookup as resolve } from "node:dns";
import { isIP, type LookupFunction } from "node:net";
import { z } from "zod";
import type { Tool } from "../../core/tool.ts";
import { isListed, isRule, mayConnect, type PrivateAllowance } from "../../net/address.ts";
import { HttpClient } from "../../net/http-client.ts";
import { defineTool, toolResult } from "../../tools/define-tool.ts";
import { restricting } from "../../util/restricting.ts";
import { abridge, head } from "../../util/text.ts";
import { approvalOption, durationMs, readOptions, word } from "../options.ts";
import { htmlToText, type Page } from "./html.ts";
import { CONNECT_TIMEOUT_MS, type Download, download } from "./http.ts";

const rules = z.array(word.refine(isRule, "must be a host name, an address or a range, with no scheme or port"));

export const fetchUrlOptions = z.strictObject({
  hosts: restricting(rules).optional().describe("If given, only these hosts; *.example.com covers those below it."),
  allowPrivate: z.union([z.boolean(), rules]).default(false).describe("true, or some hosts, addresses and ranges."),
  maxBytes: z.int().min(1).default(2_000_000),
  timeoutMs: durationMs.default(20_000),
  approval: approvalOption.default(false),
});

type Options = z.output<typeof fetchUrlOptions>;

const MAX_REDIRECTS = 5;
const TEXT_TYPE = /^text\/|json|xml|yaml|javascript|toml/;
const HEADERS = { accept: "text/html, text/*;q=0.9, application/json;q=0.9, */*;q=0.1" };

/** `fetch_url`: a web page as text. Private addresses are refused unless allowed, after redirects and DNS too. */
export function fetchUrlTool(options: z.input<typeof fetchUrlOptions> = {}): Tool {
  const own = readOptions(fetchUrlOptions, options, "fetchUrlTool");
  const client = new HttpClient({ connectTimeoutMs: CONNECT_TIMEOUT_MS, lookup: checkedLookup(own.allowPrivate) });
  const only = own.hosts ? ` Only from ${own.hosts.join(", ")}.` : "";
  return defineTool({
    name: "fetch_url",
    description: `Fetches a web page, or any other text, by its URL.${only}`,
    schema: z.object({ url: z.url({ protocol: /^https?$/ }).max(8192) }),
    readOnly: true,
    retries: 2,
    timeoutMs: own.timeoutMs,
    approval: own.approval,
    async run(args, { signal }) {
      const { url, response } = await followRedirects(client, new URL(args.url), own, signal);
      const { status } = response;
      const isError = status >= 300;
      const page = await readPage(response, url);
      const truncated = response.truncated || page.truncated || page.text.length > own.maxBytes;
      const body = isError ? abridge(page.text, 2000) : head(page.text, own.maxBytes);
      const heading = isError ? `${url.href} answered ${status}.` : [page.title, url.href].filter(Boolean).join("\n");
      const text = [heading, truncated && "[This is only the start of the page.]", body].filter(Boolean).join("\n\n");
      return toolResult({ text, data: { url: url.href, status, title: page.title, text: body, truncated }, isError });
    },
  });
}

async function followRedirects(
  client: HttpClient,
  first: URL,
  options: Options,
  signal: AbortSignal,
): Promise<{ url: URL; response: Download }> {
  const { hosts, allowPrivate, maxBytes } = options;
  let url = first;
  for (let redirects = 0; redirects <= MAX_REDIRECTS; redirects++) {
    const host = url.hostname.replace(/^\[|\]$/g, "");
    if (!/^https?:$/.test(url.protocol)) throw new Error(`it redirects to a ${url.protocol} URL, which is not fetched`);
    if (url.username || url.password) throw new Error("a URL with a user name or a password is not fetched");
    if (hosts && !isListed(host, hosts)) throw new Error(`${host} is not among the allowed hosts`);
    // A host that is an IP address never passes through `checkedLookup`, so it is checked here.
    if (isIP(host) && !mayConnect(host, host, allowPrivate)) throw refusal(host);
    const response = await download(client, url, { headers: HEADERS, maxBytes, signal });
    const { location } = response.headers;
    if (!location || ![301, 302, 303, 307, 308].includes(response.status)) return { url, response };
    url = new URL(location, url);
  }
  throw new Error(`it redirects more than ${MAX_REDIRECTS} times`);
}

/** The socket connects only to the addresses that this has checked, so DNS cannot give a different answer afterwards. */
function checkedLookup(allowPrivate: PrivateAllowance): LookupFunction {
  return (host, options, done) => {
    resolve(host, { ...options, all: true }, (error, found = []) => {
      const open = found.filter(({ address }) => mayConnect(host, address, allowPrivate));
      const [first] = open;
      if (!first) done(error ?? refusal(host), []);
      else if (options.all) done(null, open);
      else done(null, first.address, first.family);
    });
  };
}

function refusal(host: string): Error {
  return new Error(`${host} is a private address, which is fetched only if the allowPrivate setting covers it`);
}

async function readPage({ headers, bytes }: Download, url: URL): Promise<Page> {
  const type = headers["content-type"]?.toLowerCase() ?? "";
  const start = bytes.toString("latin1", 0, 2048);
  const isUntyped = !type || type.startsWith("application/octet-stream");
  if (isUntyped ? start.includes("\0") : !TEXT_TYPE.test(type) || type.includes("officedocument")) {
    throw new Error(`${url.href} is not text, but ${type || "binary data"}`);
  }
  const isHtml = type.includes("html") || (isUntyped && /^\s*<(!doctype html|html)/i.test(start));
  const charset = /charset=["']?([\w-]+)/i.exec(isHtml ? `${type} ${start}` : type)?.[1];
  const text = decoderFor(charset).decode(bytes, { stream: true });
  return isHtml ? htmlToText(text, url) : { title: "", text, truncated: false };
}

function decoderFor(charset: string | undefined): InstanceType<typeof TextDecoder> {
  try {
    return new TextDecoder(charset);
  } catch {
    return new TextDecoder();
  }
}
