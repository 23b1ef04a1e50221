import { once } from "node:events";
import { readdir } from "node:fs/promises";
import { createServer } from "node:net";
import { join } from "node:path";
import { describeStandIns, isConfigFile, listFolder } from "../../config/folders.ts";
import type { Project } from "../../config/project.ts";
import { VARIABLES } from "../../config/service-config.ts";
import { readText } from "../../config/text.ts";
import { messageOf } from "../../core/errors.ts";
import { didYouMean } from "../../util/suggest.ts";
import { recordedAddress } from "../service-address.ts";
import { type Check, note } from "./check.ts";

const PREFIX = "BELAY_";
const KNOWN = [...Object.keys(VARIABLES), "BELAY_MODEL", "BELAY_API_KEY"];
/** Kubernetes sets these in every pod, for each Service whose name begins with "belay". */
const FROM_KUBERNETES = /_SERVICE_(HOST|PORT(_\w+)?)=|_PORT_\d+_(TCP|UDP|SCTP)(_[A-Z]+)?=|_PORT=(tcp|udp|sctp):/;

export function checkStandIns({ dir }: Project): Check[] {
  const detail = describeStandIns(dir);
  return detail
    ? [note("project", detail, 'Name another folder with --dir, or make a project here with "belay init".')]
    : [];
}

/** This is only a note, because the project may be meant for another machine, or be started with --port. */
export async function checkPort(project: Project): Promise<Check[]> {
  const { host, port } = project.config;
  if (port === 0 || recordedAddress(project)?.endsWith(`:${port}`)) return [];
  const server = createServer((socket) => socket.destroy());
  try {
    await once(server.listen({ host, port }), "listening");
    await once(server.close(), "close");
    return [];
  } catch (error) {
    const isInUse = error instanceof Error && "code" in error && error.code === "EADDRINUSE";
    const [detail, fix] = isInUse
      ? [
          "is in use by another program",
          "Stop that program, or choose another port with port in belay.yaml or BELAY_PORT.",
        ]
      : [`cannot be listened on: ${messageOf(error)}`, "Correct host or port in belay.yaml."];
    return [note("port", `${host}:${port} ${detail}`, fix)];
  }
}

/** Names each `BELAY_` variable that neither Belay nor one of the project's files reads. */
export async function checkVariables(project: Project): Promise<Check[]> {
  const unknown = Object.entries(project.env)
    .filter(([name, value]) => name.toUpperCase().startsWith(PREFIX) && !FROM_KUBERNETES.test(`${name}=${value}`))
    .flatMap(([name]) => (KNOWN.includes(name) ? [] : name));
  const mentioned = unknown.length > 0 ? await namesInFiles(project) : [];
  // The prefix is left out, since with it any two short names would be close.
  const endings = KNOWN.map((name) => name.slice(PREFIX.length));
  return unknown
    .filter((name) => !mentioned.includes(name))
    .map((name) => {
      const hint = didYouMean(name.slice(PREFIX.length), endings).replace('"', `"${PREFIX}`);
      const fix = "Correct or remove it in the environment or in .env, unless your own code reads it.";
      return note(`variable ${name}`, `is not one that Belay reads${hint}`, fix);
    });
}

async function namesInFiles({ dir, expertFiles }: Project): Promise<string[]> {
  const settings = (await readdir(dir)).filter(isConfigFile).map((name) => join(dir, name));
  const paths = [...settings, ...expertFiles, ...(await listFolder(dir, "mcp-config").catch(() => []))];
  const read = (path: string): string => {
    try {
      return readText(path, path);
    } catch {
      // The loader reports a file that cannot be read.
      return "";
    }
  };
  const inDotenv = read(join(dir, ".env")).match(/(?<=\$\{)belay_\w+/gi) ?? [];
  return [...inDotenv, ...paths.flatMap((path) => read(path).match(/\bbelay_\w+/gi) ?? [])];
}
