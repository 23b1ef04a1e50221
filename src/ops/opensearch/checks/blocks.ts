import { BLOCK_NAMES, type BlockName, FLOOD_BLOCK, WRITE_BLOCKS } from "../blocks.ts";
import { someOf } from "../patterns.ts";
import { type Blocks, NOT_RECOVERED, type State } from "../state.ts";
import { type FullDisk, floodedIndices, fullDisks, type Watermark } from "../watermarks.ts";
import type { Diagnosis, Finding, Survey } from "./survey.ts";

// OpenSearch gives each kind of block a number.
const NO_MANAGER = "2";
const CLOSED = "4";
const INDEX_BLOCKS: Record<string, BlockName> = {
  5: "read_only",
  7: "read",
  8: "write",
  9: "metadata",
  12: FLOOD_BLOCK,
};
const CLUSTER_BLOCKS: Record<string, string> = { 6: "read_only", 10: "create_index", 13: "read_only_allow_delete" };

const REFUSED: Record<string, string> = {
  read: "searches",
  write: "writes",
  metadata_read: "reading of settings",
  metadata_write: "changes of settings",
  create_index: "new indices",
};

const FREE_SPACE =
  "Free disk space, for instance by deleting old indices (os.indices sorts by size), or add disks or nodes.";

function describeBlock(id: string, { description, levels }: Blocks[string]): { refused: string; evidence: string } {
  return {
    refused: new Intl.ListFormat("en").format(levels.map((level) => REFUSED[level] ?? level)),
    evidence: `Block ${id}: ${description}.`,
  };
}

function diagnoseClusterBlock(id: string): Diagnosis {
  if (id === NOT_RECOVERED) {
    return {
      cause: "The cluster has not formed since this node started, or waits for more nodes before it recovers.",
      fix: "Start the other nodes, and check discovery.seed_hosts and gateway.recover_after_data_nodes.",
    };
  }
  const name = CLUSTER_BLOCKS[id];
  if (!name) return { cause: "OpenSearch has blocked the whole cluster.", fix: "Read the cluster manager's log." };
  const fix = `Set cluster.blocks.${name} to null in the cluster settings, once the reason for it has passed.`;
  return name === "create_index"
    ? {
        cause: "OpenSearch sets this block when every node is over the high disk watermark. A person can set it too.",
        fix: `Free disk space if it is short, and OpenSearch lifts the block. Otherwise: ${fix}`,
      }
    : { cause: `The setting cluster.blocks.${name} blocks the whole cluster.`, fix };
}

function diagnoseIndexBlock(index: string, id: string, flooded: FullDisk | undefined): Diagnosis {
  const block = INDEX_BLOCKS[id];
  if (!block) {
    return {
      cause: "OpenSearch or a plugin has blocked the index.",
      fix: "End what the evidence names, or wait for it.",
    };
  }
  const remedy = { tool: "os.clear_block", arguments: { index, ...(!WRITE_BLOCKS.includes(block) && { block }) } };
  if (block !== FLOOD_BLOCK) {
    return {
      cause: `A person, a lifecycle policy or a resize has set index.blocks.${block}.`,
      fix: "Clear the block, unless it is intended, as it often is on an old index.",
      remedy,
    };
  }
  const cause = `The index has the block index.blocks.${block}, which OpenSearch sets when a disk passes the flood stage watermark.`;
  if (!flooded) return { cause, fix: "No disk of the index is known to be over it now, so clear the block.", remedy };
  const then =
    "OpenSearch lifts the block once the disk is below the high watermark; until then os.clear_block would not last.";
  return { cause, fix: `${FREE_SPACE} ${then}`, evidence: flooded.evidence };
}

function inClearingOrder(blocks: Blocks): [string, Blocks[string]][] {
  const place = (id: string): number => (INDEX_BLOCKS[id] ? BLOCK_NAMES.indexOf(INDEX_BLOCKS[id]) : -1);
  return Object.entries(blocks).sort(([a], [b]) => place(a) - place(b));
}

async function readFullDisks(survey: Survey): Promise<FullDisk[]> {
  return fullDisks(...(await Promise.all([survey.nodes(), survey.settings()])));
}

/** The blocks in one sentence, if there are any. */
export function summariseBlocks({ blocks: { global, indices } }: State): string | undefined {
  const blocked = Object.keys(indices).filter((index) => !indices[index]?.[CLOSED]);
  if (Object.keys(global).length > 0) return "A block on the whole cluster makes it refuse requests.";
  return blocked.length > 0 ? `Blocks make these indices refuse requests: ${someOf(blocked)}.` : undefined;
}

export async function checkBlocks(survey: Survey): Promise<Finding[]> {
  const { global, indices } = (await survey.state()).blocks;
  const findings = Object.entries(global).flatMap(([id, block]): Finding[] => {
    if (id === NO_MANAGER) return [];
    const { refused, evidence } = describeBlock(id, block);
    return [{ severity: "critical", problem: `The cluster refuses ${refused}`, ...diagnoseClusterBlock(id), evidence }];
  });

  // Old indices are often blocked on purpose, so the newest come first.
  const byAge = (await survey.indices().catch(() => [])).map(({ name }) => name);
  const blocked = [...new Set([...byAge, ...Object.keys(indices)])].filter(
    (index) => Object.hasOwn(indices, index) && survey.concerns(index),
  );
  const hasFloodBlock = blocked.some((index) =>
    Object.keys(indices[index] ?? {}).some((id) => INDEX_BLOCKS[id] === FLOOD_BLOCK),
  );
  const flooded = hasFloodBlock
    ? await readFullDisks(survey)
        .then((disks) => floodedIndices(survey.api, disks))
        .catch(survey.skip)
    : undefined;
  for (const index of blocked) {
    for (const [id, block] of inClearingOrder(indices[index] ?? {})) {
      if (id === CLOSED) continue;
      const described = describeBlock(id, block);
      const diagnosis = diagnoseIndexBlock(index, id, flooded?.get(index));
      const evidence = [described.evidence, diagnosis.evidence].join(" ").trim();
      findings.push({
        severity: "critical",
        index,
        problem: `A block makes the index refuse ${described.refused}`,
        ...diagnosis,
        evidence,
      });
    }
  }

  const closed = blocked.filter((index) => indices[index]?.[CLOSED]);
  if (closed.length === 0) return findings;
  return findings.concat({
    severity: "warning",
    index: closed.length === 1 ? closed[0] : undefined,
    problem: "Closed indices can be neither searched nor written",
    cause: "A person or a lifecycle policy has closed them. A search with a wildcard passes over them.",
    fix: "Open those that are needed, with POST /<index>/_open.",
    evidence: `Closed: ${someOf(closed, 20)}.`,
  });
}

const EFFECT: Record<Watermark, string> = {
  flood_stage: "OpenSearch blocks writes to every index that has a shard on this node.",
  high: "OpenSearch moves shards off this node, and gives it no new ones.",
  low: "OpenSearch gives this node no more replicas.",
};

export async function checkDisks(survey: Survey): Promise<Finding[]> {
  return (await readFullDisks(survey)).map(({ node, watermark, isEnforced, evidence }) => ({
    severity: watermark === "flood_stage" ? "critical" : "warning",
    node,
    problem: `A disk is over the ${watermark.replace("_", " ")} watermark`,
    cause: isEnforced ? EFFECT[watermark] : "Watermarks are switched off, so nothing keeps the disk from filling up.",
    fix: `${FREE_SPACE} If there is room enough, correct the watermark.`,
    evidence,
  }));
}
