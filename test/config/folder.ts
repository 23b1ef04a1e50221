import { mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { onTestFinished } from "vitest";
import { loadProject } from "../../src/config/project.ts";

/** Writes files under `dir`: text and bytes as they are, anything else as JSON. */
export function write(dir, files) {
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(dir, name)), { recursive: true });
    const isRaw = typeof content === "string" || Buffer.isBuffer(content);
    writeFileSync(join(dir, name), isRaw ? content : JSON.stringify(content, null, 2));
  }
}

/** A project folder that lasts as long as the test. */
export function folder(files = {}) {
  const dir = realpathSync(mkdtempSync(join(tmpdir(), "belay-config-")));
  onTestFinished(() => rmSync(dir, { recursive: true, force: true }));
  write(dir, files);
  return dir;
}

export function load(files, env = {}, overrides = undefined) {
  return loadProject({ dir: folder(files), env, overrides });
}

/** The error that a promise rejects with. */
export function refusal(promise) {
  return promise.then(
    () => Promise.reject(new Error("expected a refusal")),
    (error) => error,
  );
}

/** `${text}`, which cannot be written plainly in a template. */
export const variable = (text) => `\${${text}}`;
