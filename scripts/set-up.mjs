// Installs the dependencies and builds, each only if it is missing or out of date. Needs nothing but Node and npm.
import { spawnSync } from "node:child_process";
import { createHash } from "node:crypto";
import fs from "node:fs";
import path from "node:path";

const root = path.resolve(import.meta.dirname, "..");
const at = (...parts) => path.join(root, ...parts);

function digest(inputs) {
  const hash = createHash("sha256");
  const add = (file) => {
    if (!fs.statSync(at(file)).isDirectory()) return hash.update(file).update(fs.readFileSync(at(file)));
    for (const name of fs.readdirSync(at(file)).sort()) add(path.join(file, name));
  };
  for (const input of inputs) add(input);
  return hash.digest("hex");
}

function ensure({ doing, stamp, inputs, command }) {
  const wanted = digest(inputs);
  if (fs.existsSync(at(stamp)) && fs.readFileSync(at(stamp), "utf8") === wanted) return;
  console.error(`${doing}…`);
  const { status } = spawnSync(command, { cwd: root, shell: true, stdio: ["ignore", 2, 2] });
  if (status !== 0) {
    console.error(`Set-up stopped: "${command}" failed.`);
    process.exit(1);
  }
  fs.writeFileSync(at(stamp), wanted);
}

ensure({
  doing: "Installing dependencies",
  stamp: "node_modules/.installed",
  inputs: ["package-lock.json"],
  command: "npm ci --include=dev --ignore-scripts --no-audit --no-fund",
});
ensure({
  doing: "Building",
  stamp: "dist/.built",
  inputs: ["src", "package-lock.json", "tsconfig.json", "tsconfig.build.json", "vite.config.ts", "scripts/build.mjs"],
  command: "npm run --silent build",
});
