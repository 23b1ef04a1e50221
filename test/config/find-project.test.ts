import { join, relative } from "node:path";
import { expect, it } from "vitest";
import { findProject } from "../../src/config/find-project.ts";
import { folder } from "./folder.ts";

it.each([
  ["p/lib/deep", "p", ["p/belay.yaml", "p/lib/deep/x"]],
  ["p/experts", "p", ["p/experts/a.ts"]],
  ["p/mcp-config", "p", ["p/mcp-config/belay.json"]],
  ["p/experts", "p", ["p/experts/.belay/belay.db"]],
  ["p/inner/lib", "p/inner", ["p/belay.yaml", "p/inner/belay.yml", "p/inner/lib/x"]],
  ["p/used", "p/used", ["p/belay.yaml", "p/used/.belay/belay.db"]],
  ["p/lib", "p", ["p/belay.yaml", "p/lib/.belay/cache/x"]],
  ["p/experts", "p/experts", ["p/experts/belay.yaml"]],
  ["p/lib", "p/lib", ["p/experts", "p/lib/x"]],
  ["home/new", "home/new", ["home/.belay/belay.db", "home/experts/notes.txt", "home/new/x"]],
  ["home/new", "home", ["home/belay.yaml", "home/new/x"]],
])("from %s finds %s among %j", (start, project, files) => {
  const root = folder(Object.fromEntries(files.map((name) => [name, ""])));
  expect(relative(root, findProject(join(root, start), join(root, "home")))).toBe(project);
});
