import { statSync } from "node:fs";
import { BelayError, messageOf } from "../../core/errors.ts";
import { decodeText } from "../../util/decode-text.ts";
import { Folder } from "../files/folder.ts";
import { type ProjectSettings, projectPath } from "../options.ts";

const FRESH_MS = 1000;
const SCAN_MS = 60_000;
const MAX_FILE_BYTES = 2_000_000;
const MAX_TOTAL_BYTES = 50_000_000;

export interface FolderContents {
  folder: Folder;
  /** Their lines end in `\n` alone. */
  files: { path: string; text: string }[];
  /** Why some files were left out. */
  problems: string[];
}

/** Passes over hidden files, and the inner folders of a mounted ConfigMap with them. */
export function isHidden(name: string): boolean {
  return name.startsWith(".") || name === "node_modules";
}

/** Something made from a folder's text files, and made again once they have changed. */
export class FolderCache<T> {
  readonly #path: string;
  #latest: Promise<T> | undefined;
  #staleAt = 0;
  #made: { stamp: string; value: T } | undefined;

  /** Throws if there is no such folder. */
  constructor(
    settings: ProjectSettings,
    folder: string,
    private readonly wanted: RegExp,
    private readonly make: (contents: FolderContents) => Promise<T>,
  ) {
    this.#path = projectPath(settings, folder);
    if (!statSync(this.#path, { throwIfNoEntry: false })?.isDirectory()) {
      throw new BelayError("invalid_config", `there is no folder "${folder}" in the project`);
    }
  }

  /** Callers share one look at the folder, which holds for a second. */
  current(): Promise<T> {
    if (this.#latest && performance.now() < this.#staleAt) return this.#latest;
    this.#staleAt = Infinity;
    this.#latest = this.#scan().finally(() => {
      this.#staleAt = performance.now() + FRESH_MS;
    });
    return this.#latest;
  }

  async #scan(): Promise<T> {
    const folder = await Folder.at(this.#path);
    const paths: string[] = [];
    let stamp = folder.root;
    for await (const path of folder.walk(".", { skip: isHidden, signal: AbortSignal.timeout(SCAN_MS) })) {
      if (!this.wanted.test(path)) continue;
      const stats = await folder.stat(path).catch(() => undefined);
      paths.push(path);
      stamp += `\n${path} ${stats?.ino} ${stats?.size} ${stats?.ctimeMs}`;
    }
    if (this.#made?.stamp !== stamp) this.#made = { stamp, value: await this.make(await read(folder, paths)) };
    return this.#made.value;
  }
}

async function read(folder: Folder, paths: readonly string[]): Promise<FolderContents> {
  const contents: FolderContents = { folder, files: [], problems: [] };
  let room = MAX_TOTAL_BYTES;
  for (const path of paths) {
    await folder
      .read(path, async (file, { size }) => {
        if (size > MAX_FILE_BYTES) throw new Error(`"${path}" has over ${MAX_FILE_BYTES} bytes`);
        if (size > room) throw new Error(`"${path}" is beyond the folder's first ${MAX_TOTAL_BYTES} bytes`);
        room -= size;
        contents.files.push({ path, text: decodeText(await file.readFile(), `"${path}"`) });
      })
      .catch((error: unknown) => contents.problems.push(messageOf(error)));
  }
  return contents;
}
