import { z } from "zod";
import { jsonObject } from "../../core/fields.ts";
import { type ClusterApi, VIA_MANAGER } from "./cluster.ts";
import { pathSegment } from "./index-name.ts";

// The cluster state can be read when little else can: with no cluster manager, a tripped breaker or a metadata block.

export const ALLOCATION_SETTING = "cluster.routing.allocation.enable";

/** Settings by their dotted names. Those whose value is a list are left out. */
export type Settings = Record<string, string | undefined>;
const settings = jsonObject.transform(
  (all): Settings =>
    Object.fromEntries(
      Object.entries(all).flatMap(([name, value]) => (typeof value === "string" ? [[name, value]] : [])),
    ),
);

/** Blocks by OpenSearch's number for each kind. */
const blocks = z.record(z.string(), z.object({ description: z.string(), levels: z.array(z.string()) }));
export type Blocks = z.output<typeof blocks>;

/** The block of a node that has started, but has not yet been given the cluster's state. It knows of no index. */
export const NOT_RECOVERED = "1";

const stateReply = z.object({
  master_node: z.string().nullable(),
  nodes: z.record(z.string(), z.object({ name: z.string() })),
  blocks: z.object({ global: blocks.default({}), indices: z.record(z.string(), blocks).default({}) }),
});
export type State = z.output<typeof stateReply>;

/** The cluster manager, the nodes and the blocks, as the node that is asked knows them. */
export function readState(api: ClusterApi): Promise<State> {
  return api({ path: "/_cluster/state/master_node,nodes,blocks", query: { local: true }, reply: stateReply });
}

/** The value of each cluster setting that is in force, whether or not anyone changed it. */
export async function readSettingsInForce(api: ClusterApi): Promise<Settings> {
  const { defaults, persistent, transient } = await api({
    path: "/_cluster/settings",
    query: { include_defaults: true, flat_settings: true, local: true },
    reply: z.object({ defaults: settings, persistent: settings, transient: settings }),
  });
  return { ...defaults, ...persistent, ...transient };
}

export interface IndexMetadata {
  name: string;
  isOpen: boolean;
  settings: Settings;
  /** The range within which OpenSearch chooses the number of replicas itself, if it does. */
  autoExpand?: string;
}

const metadataReply = z.object({
  cluster_name: z.string(),
  metadata: z.object({ indices: z.record(z.string(), z.object({ state: z.string(), settings })) }).optional(),
});

/** Newest first. A `name` comes before a change, so the cluster manager is asked, whose answer is never stale. */
export async function readIndexMetadata(api: ClusterApi, name?: string): Promise<IndexMetadata[]> {
  const filter_path = "cluster_name,metadata.indices.*.state,metadata.indices.*.settings";
  const { metadata } = await api({
    path: `/_cluster/state/metadata${pathSegment(name)}`,
    query: { flat_settings: true, filter_path, ...(name ? VIA_MANAGER : { local: true }) },
    reply: metadataReply,
  });
  const created = (index: IndexMetadata): number => Number(index.settings["index.creation_date"]);
  return Object.entries(metadata?.indices ?? {})
    .map(([name, { state, settings }]): IndexMetadata => {
      const range = settings["index.auto_expand_replicas"];
      return { name, isOpen: state === "open", settings, autoExpand: range === "false" ? undefined : range };
    })
    .sort((a, b) => created(b) - created(a));
}
