/** The blocks that an `index.blocks.*` setting sets, in an order in which they can be cleared. */
export const BLOCK_NAMES = ["metadata", "read_only", "read_only_allow_delete", "write", "read"] as const;
export type BlockName = (typeof BLOCK_NAMES)[number];

/** OpenSearch sets this one itself when a disk reaches the flood stage. */
export const FLOOD_BLOCK: BlockName = "read_only_allow_delete";
export const WRITE_BLOCKS: readonly BlockName[] = ["read_only", FLOOD_BLOCK, "write"];
