import { z } from "zod";
import { countFields, mappingsReply } from "../content.ts";
import { pathSegment } from "../index-name.ts";
import { ALL_INDICES, someOf } from "../patterns.ts";
import type { IndexMetadata } from "../state.ts";
import type { Finding, Survey } from "./survey.ts";

/** From this share of a limit on, it is reported. */
const NEAR = 0.9;
/** By default, a new index has one primary and one replica. */
const SHARDS_OF_NEW_INDEX = 2;

export async function checkShardLimit(survey: Survey): Promise<Finding[]> {
  const [indices, settings, { dataNodes }] = await Promise.all([survey.indices(), survey.settings(), survey.health()]);
  const shardsOf = ({ settings }: IndexMetadata): number =>
    Number(settings["index.number_of_shards"]) * (1 + Number(settings["index.number_of_replicas"]));
  const open = indices.filter(({ isOpen }) => isOpen).reduce((sum, index) => sum + shardsOf(index), 0);
  const limits = { "cluster.max_shards_per_node": dataNodes, "cluster.routing.allocation.total_shards_limit": 1 };
  return Object.entries(limits).flatMap(([setting, times]): Finding[] => {
    const limit = Number(settings[setting] ?? -1) * times;
    const isFull = open + SHARDS_OF_NEW_INDEX > limit;
    if (limit <= 0 || (!isFull && open < limit * NEAR)) return [];
    return [
      {
        severity: isFull ? "critical" : "warning",
        problem: `The cluster is ${isFull ? "at" : "near"} its shard limit`,
        cause: "An index whose shards would pass the limit cannot be created, so rollovers and daily indices fail.",
        fix: `Delete or close old indices, lower replicas with os.set_replicas, add data nodes, or raise ${setting}.`,
        evidence: `${open} of ${limit} shards are open, unassigned ones included. ${setting} is ${settings[setting]}; data nodes: ${dataNodes}.`,
      },
    ];
  });
}

async function openIndices(survey: Survey): Promise<IndexMetadata[]> {
  return (await survey.indices()).filter(({ name, isOpen }) => isOpen && survey.concerns(name));
}

/** Mappings can be large, so a cluster that is in trouble is asked for only so many, and a few at a time. */
const MAX_MAPPINGS = 1000;
/** OpenSearch refuses a request line over 4 KB. */
const MAX_PATH_LENGTH = 3000;

function* inBatches(indices: IndexMetadata[]): Generator<IndexMetadata[]> {
  let batch: IndexMetadata[] = [];
  let length = 0;
  for (const index of indices) {
    batch.push(index);
    length += pathSegment(`${index.name},`).length;
    if (length < MAX_PATH_LENGTH) continue;
    yield batch;
    [batch, length] = [[], 0];
  }
  if (batch.length > 0) yield batch;
}

const FIELD_LIMIT = "index.mapping.total_fields.limit";

function diagnoseFields({ name, settings }: IndexMetadata, fields: number): Finding[] {
  const limit = Number(settings[FIELD_LIMIT] ?? 1000);
  // A new string takes two fields: one of text, and a keyword.
  const isFull = fields + 2 > limit;
  if (!isFull && fields < limit * NEAR) return [];
  return [
    {
      severity: isFull ? "critical" : "warning",
      index: name,
      problem: `The mapping is ${isFull ? "at" : "near"} its field limit`,
      cause: "A document whose new fields would pass the limit is refused. Often a client uses values as field names.",
      fix: `Find the fields that multiply with os.mapping, and stop them at the source or map their parent as flat_object. To get writes going, raise ${FIELD_LIMIT}.`,
      evidence: `The mapping has ${fields} fields, objects included, and ${FIELD_LIMIT} is ${limit}.`,
    },
  ];
}

export async function checkFieldLimits(survey: Survey): Promise<Finding[]> {
  const open = await openIndices(survey);
  const readable = open.filter(({ settings }) => settings["index.blocks.metadata"] !== "true");
  if (readable.length < open.length) survey.skip("A metadata block hides the mapping of some indices.");
  if (readable.length > MAX_MAPPINGS) {
    survey.skip(
      `Only the newest ${MAX_MAPPINGS} of ${readable.length} indices were checked. Name an index to check it.`,
    );
  }
  const findings: Finding[] = [];
  for (const batch of inBatches(readable.slice(0, MAX_MAPPINGS))) {
    const path = `${pathSegment(batch.map(({ name }) => name).join())}/_mapping`;
    const query = { local: true, ignore_unavailable: true };
    const found = await survey.api({ path, query, reply: mappingsReply }).catch(survey.skip);
    if (!found) break;
    if (batch.some(({ name }) => !found[name])) survey.skip("OpenSearch did not show the mapping of some indices.");
    findings.push(...batch.flatMap((index) => diagnoseFields(index, countFields(found[index.name]?.mappings ?? {}))));
  }
  return findings;
}

export async function checkPipelines(survey: Survey): Promise<Finding[]> {
  const uses = (await openIndices(survey)).flatMap(({ name, settings }) =>
    ["index.default_pipeline", "index.final_pipeline"].flatMap((setting) => {
      const pipeline = settings[setting];
      return pipeline && pipeline !== "_none" ? [{ index: name, setting, pipeline }] : [];
    }),
  );
  if (uses.length === 0) return [];
  // The ingest API answers 404 if there is no pipeline at all, which could not be told from a fault.
  const pipelines = z.object({ ingest: z.object({ pipeline: z.array(z.object({ id: z.string() })) }) });
  const { metadata } = await survey.api({
    path: "/_cluster/state/metadata",
    query: { local: true, filter_path: "metadata.ingest.pipeline.id" },
    reply: z.object({ metadata: pipelines.optional() }),
  });
  const known = new Set(metadata?.ingest.pipeline.map(({ id }) => id));
  return uses
    .filter(({ pipeline }) => !known.has(pipeline))
    .map(({ index, setting, pipeline }) => ({
      severity: "critical",
      index,
      problem: "The index refuses writes",
      cause: "It sends each document through an ingest pipeline that does not exist.",
      fix: `Create the pipeline again, or remove the index's ${setting}.`,
      evidence: `${setting} is "${pipeline}", and there is no such pipeline.`,
    }));
}

const aliasesReply = z.record(
  z.string(),
  z.object({ aliases: z.record(z.string(), z.object({ is_write_index: z.boolean().optional() })) }),
);

export async function checkAliases(survey: Survey): Promise<Finding[]> {
  if ((await survey.indices()).length === 0) return [];
  const found = await survey.api({ path: "/_alias", query: { ...ALL_INDICES, local: true }, reply: aliasesReply });
  const members = new Map<string, { index: string; isWritten?: boolean }[]>();
  for (const [index, { aliases }] of Object.entries(found)) {
    for (const [alias, { is_write_index }] of Object.entries(aliases)) {
      const list = members.get(alias) ?? [];
      list.push({ index, isWritten: is_write_index });
      members.set(alias, list);
    }
  }
  return [...members].flatMap(([alias, list]): Finding[] => {
    const names = list.map(({ index }) => index);
    // An alias of one index takes writes unless it is told not to.
    if (list.some(({ isWritten }) => isWritten ?? list.length === 1) || !names.some(survey.concerns)) return [];
    return [
      {
        // Many aliases are only for reading. One that marks an index as not for writing has had a write index.
        severity: list.some(({ isWritten }) => isWritten === false) ? "warning" : "note",
        problem: `The alias "${alias}" refuses writes`,
        cause: "None of its indices is its write index, which matters only if clients write to it.",
        fix: "If they do, set is_write_index on its newest index.",
        evidence: `It stands for ${someOf(names)}.`,
      },
    ];
  });
}

export async function checkRefresh(survey: Survey): Promise<Finding[]> {
  return (await openIndices(survey))
    .filter(({ settings }) => /^-1\D*$/.test(settings["index.refresh_interval"] ?? ""))
    .map(({ name }) => ({
      severity: "warning",
      index: name,
      problem: "New documents do not show in searches",
      cause: "Refreshing is switched off, as it often is for a bulk load.",
      fix: "Once the load is over, set the index's index.refresh_interval to null.",
      evidence: "index.refresh_interval is -1.",
    }));
}

export async function checkIndexCreation(survey: Survey): Promise<Finding[]> {
  const allowed = (await survey.settings())["action.auto_create_index"] ?? "true";
  if (allowed === "true") return [];
  const isOff = allowed === "false";
  return [
    {
      // A list of patterns is how many clusters are meant to run.
      severity: isOff ? "warning" : "note",
      problem: `A write to an index that does not exist yet ${isOff ? "is" : "may be"} refused`,
      cause: "OpenSearch may not create an index by itself, which stops a client that begins a new one each day.",
      fix: "Create the index first, or add its pattern to action.auto_create_index.",
      evidence: `action.auto_create_index is ${allowed}.`,
    },
  ];
}
