import { randomUUID } from "node:crypto";
import { constants, type Dirent, existsSync, type Stats } from "node:fs";
import { type FileHandle, lstat, mkdir, open, readdir, readlink, realpath, rename, rm } from "node:fs/promises";
import { basename, dirname, isAbsolute, join, relative, resolve, sep } from "node:path";

const OPEN_FILES = "/proc/self/fd";
const CAN_PIN = process.platform === "linux" && existsSync(OPEN_FILES);

const FAULTS: Record<string, string> = {
  ENOENT: "does not exist",
  ENOTDIR: "is not a folder, or lies in something that is not",
  EISDIR: "is a folder",
  EEXIST: "exists already",
  EACCES: "may not be accessed",
  EPERM: "may not be accessed",
  EROFS: "is on a read-only disk",
  ENOSPC: "cannot be written, since the disk is full",
  ENAMETOOLONG: "is too long a name",
};

export interface FolderEntry {
  name: string;
  /** A link counts as what it leads to, or as `other` if that is outside or missing. */
  kind: "file" | "folder" | "other";
}

/** Whether `path` is `folder` or lies in it. */
export function isInside(folder: string, path: string): boolean {
  const steps = relative(folder, path);
  return !isAbsolute(steps) && steps.split(sep)[0] !== "..";
}

/**
 * A folder that paths cannot leave, by `..` or by links. Paths are from its root, and errors name only those.
 * On Linux each step works on a folder that was checked after it was opened, so swapping in a link meanwhile is of no use.
 */
export class Folder {
  private constructor(readonly root: string) {}

  static async at(path: string): Promise<Folder> {
    return new Folder(await realpath(path));
  }

  /** The real path that `path` has, or would have once created. */
  async locate(path: string): Promise<string> {
    const follow = async (given: string): Promise<string> => {
      const real = await realpath(given).catch(() => undefined);
      if (real) return real;
      const meant = join(await follow(dirname(given)), basename(given));
      if ((await lstat(meant).catch(() => undefined))?.isSymbolicLink()) throw outside(path);
      return meant;
    };
    const given = resolve(this.root, path);
    if (path.includes("\0") || !isInside(this.root, given)) throw outside(path);
    const real = await follow(given);
    if (!isInside(this.root, real)) throw outside(path);
    return real;
  }

  stat(path: string): Promise<Stats> {
    return this.#at(path, (pinned) => lstat(pinned));
  }

  /** By name. */
  async list(path: string): Promise<FolderEntry[]> {
    const found = await this.#in(await this.locate(path), path, (pinned) => readdir(pinned, { withFileTypes: true }));
    const entries: FolderEntry[] = [];
    for (const entry of found.sort((a, b) => (a.name < b.name ? -1 : 1))) {
      const target = entry.isSymbolicLink() ? await this.stat(join(path, entry.name)).catch(() => entry) : entry;
      entries.push({ name: entry.name, kind: kindOf(target) });
    }
    return entries;
  }

  /** The files at or below `path`. Links that lead in a circle, and folders below that cannot be read, are passed over. */
  async *walk(path: string, options: { skip(name: string): boolean; signal: AbortSignal }): AsyncGenerator<string> {
    const start = relative(this.root, resolve(this.root, path)).replaceAll(sep, "/");
    if (!(await this.stat(path)).isDirectory()) yield start;
    else yield* this.#below(start, [], options);
  }

  /** Only a plain file: a pipe or a device might never end. */
  read<T>(path: string, work: (file: FileHandle, stats: Stats) => Promise<T>): Promise<T> {
    return this.#at(path, async (pinned) => {
      const file = await open(pinned, constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK);
      try {
        const stats = await file.stat();
        if (!stats.isFile()) throw new Error(`"${path}" is ${stats.isDirectory() ? "a folder" : "not a plain file"}`);
        return await work(file, stats);
      } finally {
        await file.close();
      }
    });
  }

  /** Replaces the file at one stroke, so that neither a reader nor a crash sees half of it. Makes its folders. */
  async write(path: string, content: string): Promise<void> {
    const real = await this.locate(path);
    if (real === this.root) throw new Error(`"${path}" is a folder`);
    await this.makeFolder(relative(this.root, dirname(real)));
    await this.#at(path, async (pinned) => {
      const before = await lstat(pinned).catch(() => undefined);
      const draft = join(dirname(pinned), `.${randomUUID()}.tmp`);
      const file = await open(draft, "wx");
      try {
        await file.writeFile(content);
        if (before?.isFile()) await file.chmod(before.mode & 0o777);
        await rename(draft, pinned);
      } finally {
        await file.close();
        await rm(draft, { force: true });
      }
    });
  }

  /** With those above it. One that exists is left as it is. */
  async makeFolder(path: string): Promise<void> {
    let above = this.root;
    for (const name of relative(above, await this.locate(path))
      .split(sep)
      .filter(Boolean)) {
      await this.#in(above, path, (pinned) => mkdir(join(pinned, name), { recursive: true }));
      above = join(above, name);
    }
  }

  async *#below(
    path: string,
    above: readonly string[],
    options: { skip(name: string): boolean; signal: AbortSignal },
  ): AsyncGenerator<string> {
    const real = await this.locate(path).catch(() => undefined);
    if (!real || above.includes(real)) return;
    for (const { name, kind } of await (above.length > 0 ? this.list(path).catch(() => []) : this.list(path))) {
      options.signal.throwIfAborted();
      if (options.skip(name)) continue;
      const child = path ? `${path}/${name}` : name;
      if (kind === "file") yield child;
      else if (kind === "folder") yield* this.#below(child, [...above, real], options);
    }
  }

  /** Gives `work` a name for `path` whose last part alone could have become a link. */
  async #at<T>(path: string, work: (pinned: string) => Promise<T>): Promise<T> {
    const real = await this.locate(path);
    const [folder, name] = real === this.root ? [real, "."] : [dirname(real), basename(real)];
    return this.#in(folder, path, (pinned) => work(`${pinned}${sep}${name}`));
  }

  async #in<T>(folder: string, path: string, work: (pinned: string) => Promise<T>): Promise<T> {
    let handle: FileHandle | undefined;
    try {
      if (!CAN_PIN) return await work(folder);
      handle = await open(folder, constants.O_RDONLY | constants.O_DIRECTORY);
      const pinned = `${OPEN_FILES}/${handle.fd}`;
      if (!isInside(this.root, await readlink(pinned))) throw outside(path);
      return await work(pinned);
    } catch (error) {
      if (!(error instanceof Error && "syscall" in error && "code" in error)) throw error;
      throw new Error(`"${path}" ${FAULTS[String(error.code)] ?? `cannot be used (${error.code})`}`, { cause: error });
    } finally {
      await handle?.close();
    }
  }
}

function kindOf(entry: Dirent | Stats): FolderEntry["kind"] {
  return entry.isFile() ? "file" : entry.isDirectory() ? "folder" : "other";
}

/** A broken link gets the same words, so that nobody learns what exists outside. */
function outside(path: string): Error {
  return new Error(`"${path}" does not lead to a place inside the workspace; give a path from its top, such as "."`);
}
