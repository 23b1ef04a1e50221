import { posix } from "node:path";
import { setImmediate as yieldTurn } from "node:timers/promises";
import { hasCode } from "../../core/errors.ts";
import { Deadline } from "../../util/abort.ts";
import { abridge, head } from "../../util/text.ts";
import { contentOf, linesOf, MAX_LINE_CHARS } from "./content.ts";
import type { Folder } from "./folder.ts";
import { LimitedLines } from "./limited-lines.ts";
import { compileGlob, compileRegex } from "./patterns.ts";

const SEARCH_MS = 10_000;
const TURN_MS = 10;
const MAX_FILES = 500;
const MAX_MATCHES = 200;
const MAX_FILES_NAMED = 10;
const SHOWN_CHARS = 500;
const TOO_MANY = "There are more matches. Narrow the search.";

/** One search: it shares the event loop, ends in time, and keeps notes of what it left out. */
class Search {
  readonly notes = new Set<string>();
  readonly #deadline: Deadline;
  #yieldAt = 0;

  constructor(private readonly outer: AbortSignal) {
    this.#deadline = new Deadline(SEARCH_MS, () => new Error("the search took too long"), outer);
  }

  get signal(): AbortSignal {
    return this.#deadline.signal;
  }

  get isTurnOver(): boolean {
    return performance.now() > this.#yieldAt;
  }

  async nextTurn(): Promise<void> {
    await yieldTurn();
    this.signal.throwIfAborted();
    this.#yieldAt = performance.now() + TURN_MS;
  }

  /** Gives `visit` each file at or below `path` that fits `glob`, until it says that there is no room for more. */
  async eachFile(
    folder: Folder,
    { path, glob = "**" }: { path: string; glob?: string },
    visit: (file: string) => boolean | Promise<boolean>,
  ): Promise<void> {
    try {
      const wanted = await compileGlob(glob);
      const start = posix.resolve(folder.root, path);
      for await (const file of folder.walk(path, { skip: (name) => name === ".git", signal: this.signal })) {
        if (this.isTurnOver) await this.nextTurn();
        const fromStart = posix.relative(start, posix.join(folder.root, file)) || posix.basename(file);
        if (!wanted.test(fromStart) || (await visit(file))) continue;
        this.notes.add(TOO_MANY);
        break;
      }
    } catch (error) {
      if (this.outer.aborted || !this.signal.aborted) throw error;
      this.notes.add(`The search was stopped after ${SEARCH_MS / 1000} s, before it had seen everything. Narrow it.`);
    } finally {
      this.#deadline.release();
    }
  }
}

/** The paths that fit a glob, one to a line. */
export async function glob(
  folder: Folder,
  args: { pattern: string; path: string },
  signal: AbortSignal,
): Promise<string> {
  const search = new Search(signal);
  const found = new LimitedLines(MAX_FILES);
  await search.eachFile(folder, { path: args.path, glob: args.pattern }, (file) => found.add(file));
  return found.text("No file matches.", search.notes);
}

/** The lines of text files that match, as `path:line: text`. */
export async function grep(
  folder: Folder,
  args: { pattern: string; path: string; glob?: string; ignore_case: boolean },
  signal: AbortSignal,
): Promise<string> {
  const pattern = await compileRegex(args.pattern, { ignoreCase: args.ignore_case });
  const reach = Math.min(pattern.reach, MAX_LINE_CHARS - 1);
  const search = new Search(signal);
  const found = new LimitedLines(MAX_MATCHES);
  const scan = (path: string): Promise<boolean> =>
    folder.read(path, async (file) => {
      const content = await contentOf(file);
      if (content.kind !== "text") return true;
      let number = 0;
      for await (const lines of linesOf(file, { ...content, path }, search.signal)) {
        for (const line of lines) {
          number++;
          if (search.isTurnOver) await search.nextTurn();
          if (line.length > reach) search.notes.add(`Only the first ${reach} characters of long lines were searched.`);
          if (!pattern.test(head(line, reach))) continue;
          if (!found.add(`${path}:${number}: ${abridge(line, SHOWN_CHARS)}`)) return false;
        }
      }
      return true;
    });
  await search.eachFile(folder, args, (path) =>
    scan(path).catch((error: unknown) => {
      search.signal.throwIfAborted();
      const isNamed = hasCode(error, "invalid_config") && search.notes.size < MAX_FILES_NAMED;
      search.notes.add(isNamed ? `Not searched to its end: ${error.message}.` : "Some files could not be read.");
      return true;
    }),
  );
  return found.text("No line matches.", search.notes);
}
