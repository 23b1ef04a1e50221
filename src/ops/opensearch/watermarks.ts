import { percent } from "../tool.ts";
import type { ClusterApi } from "./cluster.ts";
import type { NodeStats } from "./node-stats.ts";
import type { Settings } from "./state.ts";
import { readShards } from "./status.ts";

const PREFIX = "cluster.routing.allocation.disk";
const WATERMARKS = ["flood_stage", "high", "low"] as const;
export type Watermark = (typeof WATERMARKS)[number];

export interface FullDisk {
  node: string;
  /** The highest one that the disk is over. */
  watermark: Watermark;
  /** Whether OpenSearch acts on its watermarks. */
  isEnforced: boolean;
  evidence: string;
}

/** A watermark is the share of a disk that may be used ("85%", "0.85"), or the space that must stay free ("20gb"). */
export function bytesToKeepFree(watermark: string, totalBytes: number): number {
  const amount = Number.parseFloat(watermark);
  const unit = /([kmgtp]?)b?$/.exec(watermark.trim().toLowerCase());
  if (unit?.[0]) return amount * 1024 ** (unit[1] ? "kmgtp".indexOf(unit[1]) + 1 : 0);
  return totalBytes * (1 - (watermark.includes("%") ? amount / 100 : amount));
}

/** The data nodes that have a disk over a watermark. */
export function fullDisks(nodes: NodeStats[], settings: Settings): FullDisk[] {
  const isEnforced = settings[`${PREFIX}.threshold_enabled`] !== "false";
  return nodes.flatMap(({ name, roles, fs }) => {
    if (!roles.includes("data")) return [];
    for (const watermark of WATERMARKS) {
      const setting = `${PREFIX}.watermark.${watermark}`;
      const value = settings[setting];
      if (value === undefined) throw new Error(`OpenSearch does not show the setting ${setting}.`);
      const disk = fs.data.find((each) => each.available_in_bytes < bytesToKeepFree(value, each.total_in_bytes));
      if (!disk) continue;
      const { total_in_bytes: total, available_in_bytes: free } = disk;
      const use = `${percent(total - free, total)}% full, with ${Math.round(free / 2 ** 20)} MiB free`;
      return [
        { node: name, watermark, isEnforced, evidence: `The disk of ${name} is ${use}; ${setting} is ${value}.` },
      ];
    }
    return [];
  });
}

/** The indices that OpenSearch keeps blocked, each with a disk that holds a shard of it and is over the flood stage. */
export async function floodedIndices(api: ClusterApi, disks: FullDisk[]): Promise<Map<string, FullDisk>> {
  const flooded = disks.filter(({ watermark, isEnforced }) => watermark === "flood_stage" && isEnforced);
  const shards = flooded.length > 0 ? await readShards(api) : [];
  return new Map(
    shards.flatMap(({ index, node }) => {
      // A shard that is being moved has "from -> to" as its node.
      const disk = flooded.find((each) => each.node === node?.split(" -> ")[0]);
      return disk ? [[index, disk]] : [];
    }),
  );
}
