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

function ensure({ doing, stamp, inputs, command, isDone = false }) {
  const wanted = digest(inputs);
  if (fs.existsSync(at(stamp)) && fs.readFileSync(at(stamp), "utf8") === wanted) return;
  if (isDone) return fs.writeFileSync(at(stamp), wanted);
  console.error(`${doing}…`);
  const { status } = spawnSync(command, { cwd: root, shell: true, stdio: ["ignore", 2, 2] });
  if (status !== 0) {
    console.error(`Set-up stopped: "${command}" failed.`);
    process.exit(1);
  }
  fs.writeFileSync(at(stamp), wanted);
}

// This is also the `prepare` script, which npm runs before it packs, and after it installs here or in a git clone.
const npm = (setting) => process.env[`npm_config_${setting}`];
const justInstalled = /^(install|ci)$/.test(process.env.npm_command) && npm("local_prefix") === root && !npm("global");
if (justInstalled && (npm("package_lock_only") || npm("dry_run") || !fs.existsSync(at("node_modules/typescript")))) {
  console.error("Not building, because npm did not install the development dependencies.");
  process.exit(0);
}
// To build a git URL, npm runs a second `npm install` in a temporary clone, with the variable below. That one inherits
// `--global`, and so replaces the folder that the first is still filling, with or without `--install-links`.
if (process.env._PACOTE_NO_PREPARE_ && npm("global")) {
  console.error(
    'npm cannot build a git URL during a global install. Run "npm pack <the URL>", and install the file that it makes.',
  );
  process.exit(1);
}

ensure({
  doing: "Installing dependencies",
  stamp: "node_modules/.installed",
  inputs: ["package-lock.json"],
  // The flags of an outer npm are inherited, so those that would spoil this are undone.
  command: "npm ci --include=dev --ignore-scripts --no-audit --no-fund --no-global --no-dry-run --no-json",
  isDone: justInstalled,
});
ensure({
  doing: "Building",
  stamp: "dist/.built",
  inputs: ["src", "package-lock.json", "tsconfig.json", "tsconfig.build.json", "vite.config.ts", "scripts"],
  command: "npm run --silent build",
});
