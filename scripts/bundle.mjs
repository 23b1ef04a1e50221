// Writes the package's JavaScript to dist/. It is bundled because Node starts far sooner from a few files than from a thousand.
import fs from "node:fs";
import path from "node:path";
import { build } from "vite";

const { dependencies } = JSON.parse(fs.readFileSync("package.json", "utf8"));

/** The packages that have many files and that most starts load. The others are loaded from `node_modules`. */
const BUNDLED =
  /^(zod|kysely|yaml|jsonc-parser|commander|prom-client|@exodus\/bytes|@modelcontextprotocol\/.*|@opentelemetry\/api)$/;
const external = ["@temporalio", ...Object.keys(dependencies).filter((name) => !BUNDLED.test(name))];

/** Each of these becomes one file, with all that it imports and that no earlier one has taken. */
const PARTS = ["cli/terminal", "config/project", "host/host", "belay"];

/** An `import` of `node:http` runs all its getters, which load Node's WebSocket and `fetch`. This hands it over untouched. */
const lazyHttp = {
  name: "lazy-http",
  enforce: "pre",
  resolveId: (id) => (id === "node:http" ? "\0http.cjs" : undefined),
  load: (id) => (id === "\0http.cjs" ? 'module.exports = process.getBuiltinModule("node:http");' : undefined),
};

function bundle(entries, parts = []) {
  const groups = parts.map((part) => ({ name: path.basename(part), test: (id) => id.endsWith(`/src/${part}.ts`) }));
  return build({
    configFile: false,
    logLevel: "warn",
    publicDir: false,
    plugins: [lazyHttp],
    ssr: { noExternal: true },
    build: {
      ssr: true,
      target: "node20.19",
      emptyOutDir: false,
      license: parts.length > 0 && { fileName: "licenses.md" },
      rolldownOptions: {
        input: Object.fromEntries(entries.map((name) => [name, `src/${name}.ts`])),
        external: (id) => external.some((name) => `${id}/`.startsWith(`${name}/`)),
        output: {
          chunkFileNames: "chunks/[name]-[hash].js",
          keepNames: true,
          comments: false,
          codeSplitting: { groups },
        },
      },
    },
  });
}

// These share their chunks, so that an expert which imports the package gets the classes that the command uses.
await bundle(["index", "tools", "testing", "cli/main", "cluster/bundle"], PARTS);
// These run where Node's modules are missing, in a browser and in Temporal's sandbox, so they share nothing.
for (const entry of ["client", "cluster/workflows"]) await bundle([entry]);
