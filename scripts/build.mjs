// Builds dist/ from nothing. Run it as `npm run build`, which puts the compilers on PATH.
import { spawnSync } from "node:child_process";
import fs from "node:fs";

function run(command, env = {}) {
  const { status } = spawnSync(command, { shell: true, stdio: "inherit", env: { ...process.env, ...env } });
  if (status !== 0) process.exit(1);
}

fs.rmSync("dist", { recursive: true, force: true });
run("tsc -p tsconfig.build.json");
run("node scripts/bundle.mjs");
// Any other NODE_ENV in the shell would give React's slow build for development.
run("vite build --logLevel warn", { NODE_ENV: "production" });
fs.chmodSync("dist/cli/main.js", 0o755);
