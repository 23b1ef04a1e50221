import { z } from "zod";
import type { JsonObject } from "../../util/json.ts";
import { abridge } from "../../util/text.ts";
import { type Paging, page } from "../page.ts";
import type { ToolNamer } from "../tool.ts";
import { labels, listOf, type PrometheusApi } from "./api.ts";

const target = z.object({
  labels,
  scrapePool: z.string().optional(),
  scrapeUrl: z.string().optional(),
  health: z.string(),
  lastError: z.string().default(""),
  lastScrape: z.string().optional(),
  lastScrapeDuration: z.number().optional(),
});

type Target = z.infer<typeof target>;

/** What the error of a scrape means, and what to do. The first match holds. */
const CAUSES: [error: RegExp, cause: string][] = [
  [/connection refused/, "Nothing listens on that port. Start the process, or correct the target's address."],
  [/no such host|server misbehaving/, "The host's name does not resolve. Correct the target, or its DNS record."],
  [/no route to host|network is unreachable/, "The host cannot be reached. Check that it is up, and the network."],
  [/deadline exceeded|timeout/i, "It did not answer within scrape_timeout: it hangs, is overloaded, or is cut off."],
  [/sample limit/, "It has more series than sample_limit allows, so all are dropped. Look for a label that has grown."],
  [/limit exceeded/, "It exceeds a limit of its scrape config, so all of its samples are dropped."],
  [/HTTP status 40[13]/, "It refuses Prometheus's credentials. Correct them in the scrape config."],
  [/HTTP status 404/, "It has no metrics at that path. Correct metrics_path."],
  [/HTTP status 5/, "It runs, but fails to produce its metrics. Read its log."],
  [/x509|tls:|HTTPS client/, "TLS failed. Check the certificate, and the scheme and tls_config of the scrape config."],
  [/EOF|connection reset/, "It closed the connection, and may be crashing. Read its log."],
  [
    /pars|expected|invalid|Content-Type/i,
    "Its reply is not in Prometheus's format. Check metrics_path and the exporter.",
  ],
];

const WORST_FIRST = ["down", "unknown", "up"];

export async function readTargets(
  api: PrometheusApi,
  filter: Paging & { job?: string; health?: string },
  toolName: ToolNamer,
): Promise<JsonObject> {
  const reply = z.object({ activeTargets: listOf(target) });
  const { activeTargets: all } = await api.get("targets", { state: "active" }, reply);
  const ofJob = all.filter((each) => !filter.job || [each.labels.job, each.scrapePool].includes(filter.job));
  const items = ofJob
    .filter(({ health }) => health === (filter.health ?? health))
    .sort(
      (a, b) => WORST_FIRST.indexOf(a.health) - WORST_FIRST.indexOf(b.health) || nameOf(a).localeCompare(nameOf(b)),
    );
  const count = (health: string): number => ofJob.filter((each) => each.health === health).length;
  const jobs = [...new Set(all.map((each) => each.labels.job))].sort().join(", ");
  const note =
    `No such target is scraped here, so nothing is known of its health. Service discovery may have lost it, or another ` +
    `server scrapes it: ask ${toolName("prom.query_range")} for "up". The jobs here are: ${abridge(jobs, 1000) || "none"}.`;
  return {
    ...(ofJob.length === 0 ? { note } : { up: count("up"), down: count("down"), notYetScraped: count("unknown") }),
    ...page({ name: "targets", items, order: "those that are down first", show }, filter),
  };
}

function nameOf({ labels: { job, instance } }: Target): string {
  return `${job} ${instance}`;
}

/** A scrape config's `params` may hold a key. Only those that tell an exporter what to probe keep their values. */
function withoutSecrets(text: string): string {
  return text.replace(/\/\/[^/\s]*@/g, "//").replace(/([?&](?!(?:target|module)=)[^=&\s"]+=)[^&\s"]+/g, "$1…");
}

function show({ labels, health, lastError, scrapeUrl, lastScrape, lastScrapeDuration }: Target): JsonObject {
  // The error quotes the target's URL, whose words say nothing of the cause.
  const cause = CAUSES.find(([error]) => error.test(lastError.replace(/"https?:\S*"/, "")))?.[1];
  return {
    labels,
    health,
    ...(lastError && { error: abridge(withoutSecrets(lastError), 600), cause }),
    url: scrapeUrl && withoutSecrets(scrapeUrl),
    ...(health !== "unknown" && { lastScrape, scrapeMs: Math.round((lastScrapeDuration ?? 0) * 1000) }),
  };
}
