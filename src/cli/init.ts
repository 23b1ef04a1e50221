import { existsSync } from "node:fs";
import { mkdir, readdir, readFile, writeFile } from "node:fs/promises";
import { createRequire } from "node:module";
import { dirname, join, relative, resolve } from "node:path";
import { ensureFolder } from "../config/folders.ts";
import { packagePath } from "../util/manifest.ts";
import { out, type Part } from "./terminal.ts";

const require = createRequire(import.meta.url);
const asJson = (value: unknown): string => `${JSON.stringify(value, null, 2)}\n`;

const TYPES = "./.belay/tsconfig.json";

const FILES: Record<string, string> = {
  "belay.yaml": `# yaml-language-server: $schema=.belay/belay.schema.json
# Every setting is optional. With no model, experts answer in offline mode.

# port: 8787
# models:
#   default: { baseUrl: "http://localhost:11434/v1", model: qwen3 }
`,
  ".env.example": `# Copy this file to .env, and fill in what you use.

# ANTHROPIC_API_KEY=
# OPENAI_API_KEY=
# OPENAI_BASE_URL=http://localhost:11434/v1
# BELAY_MODEL=
# PROMETHEUS_URL=
# ALERTMANAGER_URL=
# OPENSEARCH_URL=
`,
  ".gitignore": ".belay/\n.env\nnode_modules/\n",
  "tsconfig.json": asJson({ extends: TYPES, include: ["experts"] }),
  "package.json": asJson({ private: true, type: "module", scripts: { eval: "belay eval evals" } }),
};

const FIRST_CASE = `# "belay eval" asks the expert this question. Its calls get the made-up results below, and none is sent.
# To test it on a real incident, run "belay export <thread> > evals/incident.json", and write a case that has
# "recording: incident.json" in place of expert, message and tools.
name: finds the full disk
expert: sentinel
message: How are the disks?
tools:
  system__disks:
    description: Shows how full each disk is.
    result: { disks: [{ mount: /, usedPercent: 41 }, { mount: /var/lib/data, usedPercent: 97 }] }
expect:
  calls: [system__disks]
  answerIncludes: [/var/lib/data]
  maxSteps: 4
`;

/** What a file of the user's own has to mention, and what to say if it does not. */
const EXPECTED: Record<string, { mentions: string; advice: string }> = {
  ".gitignore": { mentions: ".belay", advice: "add .belay/ and .env to it" },
  "package.json": { mentions: "belay eval", advice: 'to run the cases, add the script "eval": "belay eval evals"' },
  "tsconfig.json": { mentions: TYPES, advice: `for Belay's types, add "extends": "${TYPES}"` },
};

/** `belay init`. Running it again adds what is missing, and points the project at this copy of Belay. */
export async function init(folder: string): Promise<void> {
  const dir = resolve(folder);
  await mkdir(dir, { recursive: true });
  const present = await readdir(dir);
  const rows: Part[][] = [];
  for (const name of ["experts", "mcp-config"] as const) {
    await ensureFolder(dir, name);
    rows.push([present.includes(name) ? ["dim", "kept"] : ["green", "created"], `${name}/`, ""]);
  }
  if (present.includes("evals")) rows.push([["dim", "kept"], "evals/", ""]);
  else {
    await mkdir(join(dir, "evals"));
    await writeFile(join(dir, "evals", "full-disk.yaml"), FIRST_CASE);
    rows.push([["green", "created"], "evals/full-disk.yaml", ""]);
  }
  for (const [name, text] of Object.entries(FILES)) {
    const own = present.find((file) => (name === "belay.yaml" ? /^belay\.(ya?ml|jsonc?)$/i.test(file) : file === name));
    if (own) rows.push([["dim", "kept"], own, ["yellow", await adviceOn(dir, own)]]);
    else {
      await writeFile(join(dir, name), text, { flag: "wx" });
      rows.push([["green", "created"], name, ""]);
    }
  }
  await writeEditorSupport(join(dir, ".belay"));

  out.table(rows);
  const way = relative(".", dir);
  out.line("\nNext:");
  if (way) out.line(`  cd ${/^[\w./-]+$/.test(folder) ? folder : JSON.stringify(folder)}`);
  out.line('  belay chat sentinel "How are the disks?"\n  belay eval\n  belay new <name>\n  belay serve --watch');
}

async function adviceOn(dir: string, name: string): Promise<string> {
  const expected = EXPECTED[name];
  return expected && !(await readFile(join(dir, name), "utf8")).includes(expected.mentions) ? expected.advice : "";
}

/** These name paths on this machine, so they are kept out of the files that a team shares. */
async function writeEditorSupport(folder: string): Promise<void> {
  const nodeTypes = [join(folder, "../node_modules"), ...(require.resolve.paths("@types/node") ?? [])]
    .map((modules) => join(modules, "@types"))
    .find((root) => existsSync(join(root, "node")));
  const zod = dirname(require.resolve("zod/package.json"));
  const compilerOptions = {
    target: "es2023",
    module: "preserve",
    moduleResolution: "bundler",
    strict: true,
    noEmit: true,
    allowImportingTsExtensions: true,
    skipLibCheck: true,
    ...(nodeTypes && { types: ["node"], typeRoots: [nodeTypes] }),
    // As when an expert is loaded, these are the running copies, whether or not the project has node_modules.
    paths: {
      belay: [packagePath("dist/index.d.ts")],
      "belay/tools": [packagePath("dist/tools.d.ts")],
      "belay/testing": [packagePath("dist/testing.d.ts")],
      zod: [join(zod, "index.d.ts")],
    },
  };
  await mkdir(folder, { recursive: true, mode: 0o700 });
  await writeFile(join(folder, "tsconfig.json"), asJson({ compilerOptions }));
  await writeFile(join(folder, "belay.schema.json"), await readFile(packagePath("schemas/belay.schema.json")));
}
