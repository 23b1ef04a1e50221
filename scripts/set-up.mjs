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
const isGlobal = npm("global") || npm("location") === "global";
const justInstalled = /^(install|ci)$/.test(process.env.npm_command) && npm("local_prefix") === root && !isGlobal;
if (justInstalled && (npm("package_lock_only") || npm("dry_run") || !fs.existsSync(at("node_modules/typescript")))) {
  console.error("Not building, because npm did not install the development dependencies.");
  process.exit(0);
}
// To build a git URL, npm runs a second `npm install` in a temporary clone, with the variable below. That one inherits
// `--global`, and so replaces the empty folder that the first is about to fill with a link to the clone, which npm
// then deletes. This puts the folder back. It is still empty only because package.json has `bundleDependencies`: npm
// unpacks such a package before its dependencies, and any other at the same time as them.
if (process.env._PACOTE_NO_PREPARE_) {
  const installed = path.join(npm("global_prefix"), process.platform === "win32" ? "" : "lib", "node_modules/belay");
  if (fs.existsSync(installed) && fs.realpathSync(installed) === root) {
    fs.unlinkSync(installed);
    fs.mkdirSync(installed);
  }
}

ensure({
  doing: "Installing dependencies",
  stamp: "node_modules/.installed",
  inputs: ["package-lock.json"],
  // The flags of an outer npm are inherited, so those that would spoil this are undone.
  command:
    "npm ci --include=dev --ignore-scripts --no-audit --no-fund --no-global --location=project --no-dry-run --no-json",
  isDone: justInstalled,
});
ensure({
  doing: "Building",
  stamp: "dist/.built",
  inputs: ["src", "package-lock.json", "tsconfig.json", "tsconfig.build.json", "vite.config.ts", "scripts"],
  command: "npm run --silent build",
});
