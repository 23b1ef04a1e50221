import { percent } from "../../tool.ts";
import type { NodeStats } from "../node-stats.ts";
import type { Check, Diagnosis, Finding, Survey } from "./survey.ts";

/** Something that a node has counted since it started. */
interface Counter extends Diagnosis {
  problem: string;
  count: number;
  /** Whether a healthy cluster has some too. */
  isCommon?: true;
}

/** A node does not say when it counted, so a counter is read twice to tell trouble that goes on from trouble that was. */
function counterCheck(countersOf: (node: NodeStats) => Counter[]): Check {
  return async (survey) => {
    const before = (await survey.nodes()).filter((node) => countersOf(node).some(({ count }) => count > 0));
    if (before.length === 0) return [];
    const after = await survey.nodesLater().catch(survey.skip);
    return before.flatMap((earlier) => {
      const later = after?.find(({ id }) => id === earlier.id);
      const counts = new Map(countersOf(earlier).map(({ problem, count }) => [problem, count]));
      return countersOf(later ?? earlier).flatMap(({ count, isCommon, evidence = "", ...found }): Finding[] => {
        if (count === 0) return [];
        const rise = count - (counts.get(found.problem) ?? 0);
        const minutes = Math.ceil(earlier.jvm.uptime_in_millis / 60_000);
        const when = rise > 0 ? `${rise} of them in the last second` : "at times that it does not record";
        const counted = `${count} since the node started ${minutes} min ago, ${when}. ${evidence}`.trim();
        const [rising, still] = isCommon ? (["warning", "note"] as const) : (["critical", "past"] as const);
        return [{ severity: rise > 0 ? rising : still, node: earlier.name, ...found, evidence: counted }];
      });
    });
  };
}

const mebibytes = (bytes: number): string => `${Math.round((bytes / 2 ** 20) * 10) / 10} MiB`;

export const checkRejections = counterCheck(({ thread_pool, indexing_pressure, script }) => [
  ...Object.entries(thread_pool).map(([pool, { rejected, active, queue }]) => ({
    problem: `The ${pool} thread pool has rejected work`,
    count: rejected,
    cause: "Requests came faster than the node could serve them, so its queue was full and clients got 429.",
    fix: "Find the load with os.tasks and os.hot_threads. Have clients send less at once and retry, or add nodes.",
    evidence: `Now ${active} active and ${queue} queued.`,
  })),
  {
    problem: "Indexing pressure has rejected writes",
    count: Object.values(indexing_pressure?.memory.total ?? {}).reduce((sum, count) => sum + count, 0),
    cause: "Writes in progress took more memory than indexing_pressure.memory.limit allows, so clients got 429.",
    fix: "Have clients send smaller or fewer bulk requests at once, or add nodes.",
  },
  {
    problem: "Scripts were rejected for being compiled too often",
    count: script?.compilation_limit_triggered ?? 0,
    cause: "Clients send many different scripts, usually because they write values into the source.",
    fix: "Have them pass values as params.",
  },
]);

const BREAKER_FIXES: Record<string, string> = {
  fielddata: "Sort and aggregate on keyword fields instead of text, and clear the fielddata cache.",
  request: "Find the large aggregation with os.tasks, and have it ask for fewer buckets.",
  in_flight_requests: "Have clients send smaller or fewer bulk requests at once.",
};

export const BREAKER_TRIPPED = {
  cause: "Serving a request would have taken more memory than the circuit breaker allows, so clients got 429.",
  fix: "Find large requests with os.tasks, or give the node more heap. See with os.settings whether a breaker's limit was lowered.",
};

export const checkBreakers = counterCheck(({ breakers }) =>
  Object.entries(breakers).map(([name, { tripped, estimated_size_in_bytes: used, limit_size_in_bytes: limit }]) => ({
    problem: `The ${name} circuit breaker has tripped`,
    count: tripped,
    cause: BREAKER_TRIPPED.cause,
    fix: [BREAKER_FIXES[name], BREAKER_TRIPPED.fix].join(" ").trim(),
    evidence: `It now counts ${mebibytes(used)}, and its limit is ${limit < 2 ** 20 ? `${limit} bytes` : mebibytes(limit)}.`,
  })),
);

export const checkFailedWrites = counterCheck(({ indices, ingest }) => [
  {
    problem: "Writes of documents have failed",
    count: Object.entries((indices.status_counter ?? indices.indexing)?.doc_status ?? {})
      .filter(([outcome]) => /^[45]xx$|error|failure/.test(outcome))
      .reduce((sum, [, count]) => sum + count, 0),
    isCommon: true,
    cause:
      "The node does not keep the reason. A value that does not fit the mapping and a version conflict are common.",
    fix: "Read the error in the client's log, and compare its documents with os.mapping.",
  },
  ...Object.entries(ingest?.pipelines ?? {}).map(([pipeline, { failed }]) => ({
    problem: `The ingest pipeline "${pipeline}" has failed`,
    count: failed,
    cause: "A processor failed on some documents, so they were not written.",
    fix: "Run such a document through the pipeline's _simulate API to see the error.",
  })),
]);

/** A level that is a problem while it stays high. */
interface Gauge extends Diagnosis {
  problem: string;
  isHigh: boolean;
}

/** Reports the gauges that are high in two readings, since a single one may be a spike. */
async function staysHigh(survey: Survey, gaugesOf: (node: NodeStats) => Gauge[]): Promise<Finding[]> {
  const high = (node: NodeStats): Gauge[] => gaugesOf(node).filter(({ isHigh }) => isHigh);
  const before = (await survey.nodes()).filter((node) => high(node).length > 0);
  const after = before.length > 0 ? await survey.nodesLater().catch(survey.skip) : [];
  return before.flatMap((earlier) =>
    high(after?.find(({ id }) => id === earlier.id) ?? earlier)
      .filter(({ problem }) => high(earlier).some((gauge) => gauge.problem === problem))
      .map(({ isHigh: _, ...found }): Finding => ({ severity: "warning", node: earlier.name, ...found })),
  );
}

export function checkHeap(survey: Survey): Promise<Finding[]> {
  return staysHigh(survey, ({ jvm: { mem } }) => {
    // The young generation fills and empties all the time. What stays is in the old one.
    const old = percent(mem.pools.old?.used_in_bytes ?? 0, mem.pools.old?.max_in_bytes ?? 0);
    return [
      {
        isHigh: old >= 80 || mem.heap_used_percent >= 90,
        problem: "The heap is under pressure",
        cause: "Little of the heap can be freed, so garbage collection slows the node and circuit breakers may trip.",
        fix: "Find large requests with os.tasks. Otherwise keep fewer shards and less fielddata, or add heap or nodes.",
        evidence: `${mem.heap_used_percent}% of ${mebibytes(mem.heap_max_in_bytes)} is in use; the old generation is ${old}% full.`,
      },
    ];
  });
}

const LONG_QUEUE = 100;

export async function checkSaturation(survey: Survey): Promise<Finding[]> {
  const settings = await survey.settings().catch(survey.skip);
  const maxScrolls = Number(settings?.["search.max_open_scroll_context"] ?? 500);
  const findTheLoad = "Find the load with os.hot_threads and os.tasks.";
  return staysHigh(survey, ({ process, thread_pool, indices: { search } }) => [
    {
      isHigh: (process.cpu?.percent ?? 0) >= 90,
      problem: "The CPU is saturated",
      cause: "OpenSearch uses nearly all of the node's CPU, so requests wait.",
      fix: findTheLoad,
      evidence: `The process uses ${process.cpu?.percent}% of it.`,
    },
    ...Object.entries(thread_pool).map(([pool, { queue, active }]) => ({
      isHigh: queue >= LONG_QUEUE,
      problem: `Work is queued in the ${pool} thread pool`,
      cause: "Requests come faster than the node serves them. Once the queue is full, they are rejected.",
      fix: findTheLoad,
      evidence: `${active} active and ${queue} queued.`,
    })),
    {
      isHigh: percent(process.open_file_descriptors, process.max_file_descriptors) >= 90,
      problem: "The node is running out of file descriptors",
      cause: "Without them it can open neither segments nor connections.",
      fix: "Raise the process's limit, or keep fewer shards on the node.",
      evidence: `${process.open_file_descriptors} of ${process.max_file_descriptors} are open.`,
    },
    {
      isHigh: percent(search.scroll_current, maxScrolls) >= 90,
      problem: "The node is running out of scroll contexts",
      cause: "Clients leave scrolls open, and at the limit a new scroll is refused.",
      fix: "Have clients clear their scrolls. DELETE /_search/scroll/_all ends all of them, also those in use.",
      evidence: `${search.scroll_current} are open, and search.max_open_scroll_context is ${maxScrolls}.`,
    },
  ]);
}
