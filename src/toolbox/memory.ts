import { z } from "zod";
import type { Memory, MemoryOwner, MemoryStore } from "../core/memory.ts";
import { MEMORY } from "../core/ports.ts";
import type { Tool } from "../core/tool.ts";
import { defineTool, toolResult } from "../tools/define-tool.ts";
import { fingerprint, isObject } from "../util/json.ts";
import { indexByKeyword } from "./documents/keywords.ts";
import { readOptions } from "./options.ts";

export const memoryOptions = z.strictObject({
  maxNotes: z.int().min(1).default(500).describe("For each user."),
  maxResults: z.int().min(1).default(10),
});

const schema = z
  .object({
    action: z.enum(["store", "search", "delete"]),
    text: z.string().trim().max(4000).optional().describe("To store: the note."),
    key: z.string().trim().max(100).optional().describe("A short name for a note. Storing under it again replaces it."),
    query: z.string().optional().describe("To search: some words. Without any, the latest notes."),
  })
  .refine(({ action, text }) => action !== "store" || text, { path: ["text"], message: "is needed to store a note" })
  .refine(({ action, key }) => action !== "delete" || key, { path: ["key"], message: "is needed to delete a note" });

/** `memory`: notes that outlast threads, kept in the store for each tenant and user. */
export function memoryTool(options: z.input<typeof memoryOptions> = {}): Tool {
  const { maxNotes, maxResults } = readOptions(memoryOptions, options, "memoryTool");
  const tool = defineTool({
    name: "memory",
    description:
      "Your notes about this user, which outlast the conversation. Search them when earlier facts or preferences may matter, and store what is worth keeping.",
    schema,
    // A note's key follows from the arguments, so a second try leaves the same notes as the first.
    safe: true,
    async run({ action, text = "", key, query }, ctx) {
      const store = MEMORY.find(ctx);
      if (!store) throw new Error("there is no store to keep notes in; give compile() one");
      const owner = { tenant: ctx.tenant, user: ctx.user };
      if (action === "store")
        return put(store, owner, { key: key || `note-${fingerprint(text).slice(0, 8)}`, text }, maxNotes);
      if (action === "delete")
        return (await store.delete(owner, key ?? "")) ? "Deleted." : `There is no note "${key}".`;
      return search(await store.list(owner), query || text || key, maxResults);
    },
  });
  return { ...tool, isInternal: true, changesNothing: (args) => isObject(args) && args.action === "search" };
}

async function put(
  store: MemoryStore,
  owner: MemoryOwner,
  note: Omit<Memory, "updatedAt">,
  max: number,
): Promise<string> {
  const others = (await store.list(owner)).filter(({ key }) => key !== note.key);
  if (others.length >= max) throw new Error(`there are ${max} notes already; delete or replace one`);
  await store.put(owner, note.key, note.text);
  return `Stored as "${note.key}".`;
}

async function search(all: Memory[], query: string | undefined, max: number): Promise<unknown> {
  const found = query ? (await indexByKeyword(all, ({ key, text }) => ({ title: key, text })))(query) : all;
  const notes = found.slice(0, max);
  const lines = notes.map(({ key, text, updatedAt }) => `${key} (${updatedAt.slice(0, 10)}): ${text}`);
  const none =
    all.length > 0 ? "No note has those words. Search without a query for the latest." : "There are no notes.";
  return toolResult({ text: lines.join("\n") || none, data: { notes } });
}
