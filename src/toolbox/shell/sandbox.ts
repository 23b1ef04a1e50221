import { execFile } from "node:child_process";
import { realpath } from "node:fs/promises";
import { promisify } from "node:util";
import { isInside } from "../files/folder.ts";
import { findPrograms } from "./programs.ts";

export const SH = "/bin/sh";

const SYSTEM = ["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32"];

/** What programs need of `/etc`. The rest of it may hold secrets. */
const ETC =
  "alternatives ca-certificates group hosts ld.so.cache localtime nsswitch.conf os-release passwd pki/ca-trust pki/tls/certs protocols resolv.conf services ssl/cert.pem ssl/certs ssl/openssl.cnf";

const ISOLATION = ["--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL"];

/** What one command sees. */
interface View {
  /** The one folder that it can change. */
  workspace: string;
  cwd: string;
  /** Folders of programs. */
  path: readonly string[];
  /** Further paths that it can read. */
  mounts: readonly string[];
  /** Folders that appear empty, even where they lie inside another that it sees. */
  hidden: readonly string[];
  /** Programs that cannot be run or read, by whatever means. */
  blocked: readonly string[];
  network: boolean;
}

/** Gives the words that come before a command to run it in a sandbox. */
export type Sandbox = (view: View) => Promise<string[]>;

const tried = new Map<string, Promise<Sandbox | string>>();

/** Bubblewrap, if it is in one of `folders` and works here; or else why not. */
export async function findSandbox(folders: readonly string[]): Promise<Sandbox | string> {
  const [bwrap] = await findPrograms("bwrap", folders);
  if (!bwrap) return "bubblewrap (bwrap) is not on the PATH";
  const sandbox = tried.get(bwrap) ?? tryOut(bwrap);
  tried.set(bwrap, sandbox);
  return sandbox;
}

async function tryOut(bwrap: string): Promise<Sandbox | string> {
  const base = [...ISOLATION, "--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"];
  for (const folder of SYSTEM) {
    // A link stays a link, so that each program has one place at which to block it.
    const real = await realOf(folder);
    if (real) base.push(real === folder ? "--ro-bind" : "--symlink", real, folder);
  }
  base.push(...ETC.split(" ").flatMap((name) => ["--ro-bind-try", `/etc/${name}`, `/etc/${name}`]));
  try {
    await promisify(execFile)(bwrap, [...base, SH, "-c", ":"], { env: {} });
  } catch (error) {
    const { stderr, message } = Object(error);
    return `bubblewrap does not work here: ${String(stderr || message).trim()}`;
  }
  return async (view) => [bwrap, ...base, ...(await argumentsFor(view)), "--"];
}

async function argumentsFor({ workspace, cwd, path, mounts, hidden, blocked, network }: View): Promise<string[]> {
  const layers = [...mounts.map((mount) => ["--ro-bind", mount, mount]), ["--bind", workspace, workspace]];
  for (const folder of path) {
    const isExtra = /\/s?bin$/.test(folder) && !SYSTEM.some((system) => isInside(system, folder));
    if (isExtra && (await realOf(folder)) === folder) layers.push(["--ro-bind", folder, folder]);
  }
  for (const folder of await Promise.all(hidden.map(realOf))) {
    if (folder && !isInside(folder, "/usr")) layers.unshift(["--tmpfs", folder]);
  }
  // Outer folders first, so that what is said of an inner one counts.
  const args = layers.sort(([, a = ""], [, b = ""]) => a.length - b.length).flat();
  const shell = await realOf(SH);
  for (const file of new Set(blocked)) if (file !== shell) args.push("--ro-bind", "/dev/null", file);
  return [...args, ...(network ? ["--share-net"] : []), "--chdir", cwd];
}

function realOf(path: string): Promise<string | undefined> {
  return realpath(path).catch(() => undefined);
}
