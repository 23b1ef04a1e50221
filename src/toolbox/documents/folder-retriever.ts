import { z } from "zod";
import { messageOf } from "../../core/errors.ts";
import type { Passage, Retriever } from "../../core/retriever.ts";
import { restricting } from "../../util/restricting.ts";
import { abridge } from "../../util/text.ts";
import { type ProjectSettings, readOptions, word } from "../options.ts";
import { FolderCache } from "./folder-cache.ts";
import { indexByKeyword } from "./keywords.ts";
import { passagesOf } from "./passages.ts";
import { Vectors } from "./vectors.ts";

export const folderRetrieverOptions = z.strictObject({
  folder: word.describe("The documents. Every tenant that may use the expert can read them."),
  extensions: restricting(z.array(z.string().regex(/^\.?\w+$/, "must be an ending such as md")).min(1)).default([
    "md",
    "mdx",
    "markdown",
    "txt",
    "rst",
    "adoc",
  ]),
});

/** The usual constant of reciprocal rank fusion, and how many of each ranking take part. */
const FUSION = 60;

/** Searches a folder's text files by keyword, and by meaning too if there is an embedding model. It follows edits. */
export function folderRetriever(settings: ProjectSettings, options: z.input<typeof folderRetrieverOptions>): Retriever {
  const { folder, extensions } = readOptions(folderRetrieverOptions, options, "folderRetriever");
  const wanted = new RegExp(`\\.(${extensions.map((ending) => ending.replace(".", "")).join("|")})$`, "i");
  const cache = new FolderCache(settings, folder, wanted, async ({ files, problems }) => {
    const passages = files.flatMap(({ path, text }) => passagesOf(path, text));
    const search = await indexByKeyword(passages, ({ source, title = "", text }) => ({
      title: `${source} ${title}`,
      text,
    }));
    return {
      passages,
      search,
      problems,
      texts: passages.map(({ title, text }) => (title ? `${title}\n${text}` : text)),
    };
  });
  const byModel = new WeakMap<object, Vectors>();

  return {
    async retrieve({ text, limit, embed }, ctx) {
      const { passages, search, problems, texts } = await cache.current();
      if (problems.length > 0) ctx.reportGap({ reason: abridge(`not searched: ${problems.join("; ")}`, 500) });
      if (!embed || passages.length === 0) return search(text).slice(0, limit);

      const vectors = byModel.get(embed) ?? new Vectors(embed);
      byModel.set(embed, vectors);
      const nearest = await vectors.rank(text, texts, ctx.signal).catch((error: unknown) => {
        ctx.signal.throwIfAborted();
        ctx.reportGap({ reason: `the documents were searched by keyword only: ${messageOf(error)}` });
        return [];
      });
      return fuse([search(text), nearest.flatMap((index) => passages[index] ?? [])]).slice(0, limit);
    },
  };
}

function fuse(rankings: readonly Passage[][]): Passage[] {
  const scores = new Map<Passage, number>();
  for (const [rank, passage] of rankings.flatMap((ranking) => [...ranking.slice(0, FUSION).entries()])) {
    scores.set(passage, (scores.get(passage) ?? 0) + 1 / (FUSION + rank));
  }
  return [...scores].sort(([, a], [, b]) => b - a).map(([passage]) => passage);
}
