import type { RunContext } from "./context.ts";

/** A piece of a document that an answer can cite. */
export interface Passage {
  /** A file's path, a URL, or whatever else lets a reader find it. */
  source: string;
  /** The line of `source` that it starts on. */
  line?: number;
  title?: string;
  text: string;
}

export interface RetrievalQuery {
  text: string;
  limit: number;
  /** The embedding model, if one is configured. It gives one vector for each text. */
  embed?(texts: string[], signal?: AbortSignal): Promise<number[][]>;
}

/** Finds the passages that bear on a question, best first. One that holds tenants' data filters by `ctx.tenant`. */
export interface Retriever {
  retrieve(query: RetrievalQuery, ctx: RunContext): Promise<Passage[]>;
}
