import { writeFile } from "node:fs/promises";
import { join, parse, relative } from "node:path";
import { stringify } from "yaml";
import { displayName, ensureFolder } from "../config/folders.ts";
import { loadProject } from "../config/project.ts";
import { BelayError } from "../core/errors.ts";
import { quoted } from "../util/text.ts";
import { out } from "./terminal.ts";

const PROMPT = "Check with your tools where you can, answer briefly, and say when you are unsure.";

interface NewExpert {
  name: string;
  description: string;
  servers: string[];
}

/** `belay new`. */
export async function newExpert(
  name: string,
  flags: { dir: string; mcp?: string[]; description?: string; yaml?: boolean },
): Promise<void> {
  // A file whose name starts with "_" would not be loaded.
  if (!/^[a-z0-9][\w-]{0,47}$/i.test(name)) {
    const rule = 'use up to 48 letters, digits, "_" or "-", starting with a letter or a digit';
    throw new BelayError("invalid_request", `"${name}" cannot be an expert's name: ${rule}`);
  }
  const { dir, expertFiles, servers: configured } = await loadProject({ dir: flags.dir, env: process.env });
  const rival = expertFiles.find((file) => parse(file).name.toLowerCase() === name.toLowerCase());
  if (rival) throw new BelayError("invalid_request", `${displayName(rival, dir)} exists already: choose another name`);
  const { mcp: servers = [], description = `The ${name} expert.` } = flags;
  const unknown = servers.filter((server) => !Object.hasOwn(configured, server));
  if (unknown.length > 0) {
    const known = quoted(Object.keys(configured));
    throw new BelayError("not_found", `mcp-config/ has no server ${quoted(unknown)}; it has ${known}`);
  }

  const file = join(await ensureFolder(dir, "experts"), `${name}.${flags.yaml ? "yaml" : "ts"}`);
  await writeFile(file, (flags.yaml ? inYaml : inTypeScript)({ name, description, servers }), { flag: "wx" });
  const where = relative(".", dir) ? ` --dir ${JSON.stringify(flags.dir)}` : "";
  out.line(["green", "created"], `  ${relative(".", file)}\n`);
  out.line(`Write its prompt, then try it:\n  belay chat ${name}${where}\n`);
  out.line("A running service picks it up at its next reload, or at once with --watch.");
}

function inYaml({ name, description, servers }: NewExpert): string {
  return stringify({ name, description, prompt: `${PROMPT}\n`, mcpServers: servers }, { lineWidth: 0 });
}

function inTypeScript({ name, description, servers }: NewExpert): string {
  const words = name.replace(/(?:^|[_-]+)(.?)/g, (_match, first: string) => first.toUpperCase());
  return `import { AgentFlow, MCPRuntime } from "belay";

export default class ${/^\d/.test(words) ? `Expert${words}` : `${words}Expert`} extends AgentFlow {
  name = "${name}";
  description = ${JSON.stringify(description)};
  // Names from mcp-config/; "belay mcp list" shows them.
  override mcp = new MCPRuntime(this.settings, { servers: [${servers.map((server) => JSON.stringify(server)).join(", ")}] });

  prompt(): string {
    return "${PROMPT}";
  }
}
`;
}
