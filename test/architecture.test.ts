import { readdirSync, readFileSync } from "node:fs";
import { dirname, join, relative, resolve, sep } from "node:path";
import { expect, it } from "vitest";

const ROOT = resolve(import.meta.dirname, "..");
const PARTS = [
  "core",
  "log",
  "runs",
  "graph",
  "models",
  "tools",
  "mcp",
  "store",
  "middleware",
  "toolbox",
  "ops",
  "agents",
  "config",
];

/** What each folder of `src/` may import, besides itself, `util/` and `net/`. docs/architecture.md explains it. */
const MAY_IMPORT: Record<string, string[]> = {
  util: ["core/errors.ts"],
  net: ["core/errors.ts"],
  core: [],
  log: ["core"],
  runs: ["core", "log"],
  graph: ["core", "runs"],
  models: ["core", "net"],
  tools: ["core"],
  mcp: ["core"],
  store: ["core", "log"],
  middleware: ["core"],
  toolbox: ["core", "tools"],
  ops: ["core"],
  agents: ["core", "graph", "models", "tools", "mcp"],
  config: ["core", "models/settings.ts", "mcp/settings.ts"],
  host: PARTS,
  cluster: ["core", "host"],
  server: ["core", "host", "recordings/export.ts"],
  triggers: ["core", "config", "runs", "host"],
  notifiers: ["core", "config", "runs", "host"],
  testing: ["core"],
  drill: [...PARTS, "host"],
  recordings: [...PARTS, "host", "testing", "library.ts", "safe-logger.ts", "tools.ts"],
  client: ["core/errors.ts", "core/branch.ts"],
  top: [...PARTS, "client", "host", "cluster", "server", "triggers", "notifiers", "testing", "recordings"],
  cli: [...PARTS, "host", "server", "triggers", "notifiers", "drill", "recordings", "top"],
  console: ["client.ts", "core/errors.ts"],
};

function importsUnder(folder: string) {
  const files = readdirSync(join(ROOT, folder), { recursive: true }).map((name) => join(ROOT, folder, String(name)));
  return files
    .filter((file) => /\.tsx?$/.test(file) && !file.includes("node_modules"))
    .flatMap((file) => {
      const found = readFileSync(file, "utf8").matchAll(
        /^(?:import|export) (type )?(?:[\w\s{},*$]+ from )?"([^"]+)";|\bimport\("([^"]+)"\)/gm,
      );
      return Array.from(found, ([, type, still, lazy]) => ({
        file,
        name: still ?? lazy ?? "",
        isType: type !== undefined,
        isLazy: lazy !== undefined,
      }));
    });
}

const inSource = (path: string) => relative(join(ROOT, "src"), path).replaceAll(sep, "/");
const partOf = (path: string) => (path.includes("/") ? path.split("/")[0] : "top") ?? "";

it("keeps each folder to the imports that it is allowed", () => {
  const own = importsUnder("src").filter(({ name }) => name.startsWith("."));
  const breaches = own.flatMap(({ file, name, isType }) => {
    const [from, to] = [inSource(file), inSource(resolve(dirname(file), name))];
    const allowed = [
      partOf(from),
      "util",
      "net",
      ...(MAY_IMPORT[partOf(from)] ?? expect.fail(`${from} is in no known part`)),
    ];
    const isFine =
      allowed.includes(partOf(to)) || allowed.includes(to) || (isType && ["console", "client"].includes(partOf(from)));
    return isFine ? [] : [`${from} imports ${to}`];
  });
  expect(own.length).toBeGreaterThan(500);
  expect(breaches).toEqual([]);
});

it("has no import cycle between files, even through types", () => {
  const imports = new Map<string, string[]>();
  for (const { file, name } of importsUnder("src").filter(({ name }) => name.startsWith("."))) {
    imports.set(file, [...(imports.get(file) ?? []), resolve(dirname(file), name)]);
  }
  const [cycles, done] = [[] as string[], new Set<string>()];
  const visit = (file: string, path: string[]) => {
    if (path.includes(file)) cycles.push([...path.slice(path.indexOf(file)), file].map(inSource).join(" → "));
    if (path.includes(file) || done.has(file)) return;
    for (const next of imports.get(file) ?? []) visit(next, [...path, file]);
    done.add(file);
  };
  for (const file of imports.keys()) visit(file, []);
  expect(done.size).toBeGreaterThan(300);
  expect(cycles).toEqual([]);
});

it("keeps the MCP client SDK inside mcp/", () => {
  const users = importsUnder("src").filter(({ name }) => name.startsWith("@modelcontextprotocol/client"));
  expect(new Set(users.map(({ file }) => partOf(inSource(file))))).toEqual(new Set(["mcp"]));
});

it("lets experts and examples import only what users can", () => {
  const names = ["experts", "examples"].flatMap(importsUnder).map(({ name }) => name);
  expect(names).toContain("belay");
  expect(names.filter((name) => !/^(belay(\/client|\/tools|\/testing)?|zod|node:.*|\.\/.*)$/.test(name))).toEqual([]);
});

it("loads Anthropic's SDK only for a model that needs it", () => {
  const all = importsUnder("src");
  const users = all.filter(({ name, isType }) => name.startsWith("@anthropic-ai/") && !isType);
  expect(new Set(users.map(({ file }) => dirname(inSource(file))))).toEqual(new Set(["models/anthropic"]));
  const entrances = all.filter(({ name }) => name.startsWith(".") && name.includes("/anthropic/"));
  expect(entrances.map(({ isLazy }) => isLazy)).toEqual([true]);
});
