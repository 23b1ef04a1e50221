import { setTimeout as sleep } from "node:timers/promises";
import type { JsonObject } from "../../../util/json.ts";
import type { ClusterApi } from "../cluster.ts";
import { type NodeStats, readNodeStats } from "../node-stats.ts";
import {
  type IndexMetadata,
  NOT_RECOVERED,
  readIndexMetadata,
  readSettingsInForce,
  readState,
  type Settings,
  type State,
} from "../state.ts";
import { type Health, readHealth } from "../status.ts";

export interface Diagnosis {
  cause: string;
  /** It may name this server's tools, such as os.shards. The model is shown its own names for them. */
  fix: string;
  /** A call to one of this server's tools that carries out the fix. */
  remedy?: { tool: string; arguments: JsonObject };
  /** OpenSearch's own words or figures. */
  evidence?: string;
}

/**
 * Worst first. `critical` means that requests fail now, `warning` that they may, and `past` that they have failed since
 * a node started. A `note` is common on a healthy cluster too, and is shown apart from the findings.
 */
export const SEVERITIES = ["critical", "warning", "past", "note"] as const;

export interface Finding extends Diagnosis {
  severity: (typeof SEVERITIES)[number];
  problem: string;
  index?: string;
  node?: string;
  since?: string;
}

/** What one check can ask about the cluster. The checks of a diagnosis share the answers, so each is fetched once. */
export interface Survey {
  api: ClusterApi;
  /** Whether the diagnosis is about this index. */
  concerns(index: string): boolean;
  /** Records why a part of this check could not be made. */
  skip(reason: unknown): undefined;
  state(): Promise<State>;
  health(): Promise<Health>;
  settings(): Promise<Settings>;
  indices(): Promise<IndexMetadata[]>;
  nodes(): Promise<NodeStats[]>;
  /** The nodes' figures once more, a moment later. */
  nodesLater(): Promise<NodeStats[]>;
}

export type Check = (survey: Survey) => Promise<Finding[]>;

/** A node keeps some of its figures for a second. */
const SAMPLE_INTERVAL_MS = 1100;

function once<Value>(read: () => Promise<Value>): () => Promise<Value> {
  let value: Promise<Value> | undefined;
  return () => {
    value ??= read();
    return value;
  };
}

/** Returns a function that gives each check its survey. */
export function surveys(api: ClusterApi, concerns: Survey["concerns"]): (skip: Survey["skip"]) => Survey {
  const first = once(() => readNodeStats(api));
  const second = once(async () => {
    await first();
    await sleep(SAMPLE_INTERVAL_MS);
    return readNodeStats(api);
  });
  const state = once(() => readState(api));
  async function ifRecovered(): Promise<void> {
    const known = await state().catch(() => undefined);
    if (known?.blocks.global[NOT_RECOVERED]) throw new Error("The node has not yet recovered the cluster's state.");
  }
  const shared = {
    api,
    concerns,
    state,
    health: once(() => readHealth(api, { local: true })),
    settings: once(() => ifRecovered().then(() => readSettingsInForce(api))),
    indices: once(() => ifRecovered().then(() => readIndexMetadata(api))),
  };
  return (skip) => {
    const nodesOf = (sample: typeof first) => async () => {
      const { nodes, partial } = await sample();
      if (partial) skip(partial);
      return nodes;
    };
    return { ...shared, skip, nodes: nodesOf(first), nodesLater: nodesOf(second) };
  };
}

/** Ends a check at once if it would only wait for a cluster manager that is not there. */
export async function requireManager(survey: Survey): Promise<void> {
  const state = await survey.state().catch(() => undefined);
  if (state?.master_node === null) throw new Error("Only a cluster manager can answer this, and there is none.");
}
