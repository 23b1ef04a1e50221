import { constants } from "node:fs";
import { access, realpath, stat } from "node:fs/promises";
import { basename, join } from "node:path";
import { MULTI_CALL } from "./launchers.ts";

/** Every program of that name in `folders`, in their order. A name with a slash is looked for only where it says. */
export async function findPrograms(name: string, folders: readonly string[]): Promise<string[]> {
  const paths = name.includes("/") ? [name] : folders.map((folder) => join(folder, name));
  const isProgram = async (path: string): Promise<boolean> => {
    await access(path, constants.X_OK);
    return (await stat(path)).isFile();
  };
  const found = await Promise.all(paths.map((path) => isProgram(path).catch(() => false)));
  return paths.filter((_path, index) => found[index]);
}

/** The file that a program's links lead to, unless that file is many programs at once. */
export async function ownFile(program: string): Promise<string | undefined> {
  const real = await realpath(program);
  return MULTI_CALL.has(basename(real)) ? undefined : real;
}
