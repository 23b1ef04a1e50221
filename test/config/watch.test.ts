import { renameSync, rmSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { watchProject } from "../../src/config/watch.ts";
import { folder, write } from "./folder.ts";

function watched(dir) {
  const onChange = vi.fn();
  const watcher = watchProject(dir, onChange);
  onTestFinished(() => watcher.close());
  const reports = async (edit) => {
    onChange.mockClear();
    edit();
    await expect.poll(() => onChange.mock.calls.length).toBe(1);
  };
  return { onChange, watcher, reports };
}

test("a burst of edits is reported once", async () => {
  const dir = folder({ "experts/a.ts": "" });
  await watched(dir).reports(() => write(dir, { "experts/a.ts": "1", "belay.yaml": "", ".env": "" }));
});

test("keeps watching a file that an editor saves by renaming", async () => {
  const dir = folder({ "belay.yaml": "" });
  const { reports } = watched(dir);
  for (const text of ["port: 1", "port: 2"]) {
    await reports(() => {
      write(dir, { "belay.yaml.tmp": text });
      renameSync(join(dir, "belay.yaml.tmp"), join(dir, "belay.yaml"));
    });
  }
});

test("follows folders that appear, go and come back, and code that experts may import", async () => {
  const dir = folder();
  const { reports } = watched(dir);
  for (const name of ["mcp-config", "lib"]) {
    await reports(() => write(dir, { [`${name}/deep/a.js`]: "1" }));
    await reports(() => rmSync(join(dir, name), { recursive: true }));
    await reports(() => write(dir, { [`${name}/deep/a.js`]: "2" }));
    await reports(() => write(dir, { [`${name}/deep/a.js`]: "33" }));
  }
});

test("sees the link swap by which Kubernetes updates a ConfigMap", async () => {
  const dir = folder({ "..1/belay.yaml": "port: 1", "..2/belay.yaml": "port: 2" });
  symlinkSync("..1", join(dir, "..data"));
  symlinkSync("..data/belay.yaml", join(dir, "belay.yaml"));
  await watched(dir).reports(() => {
    symlinkSync("..2", join(dir, "..next"));
    renameSync(join(dir, "..next"), join(dir, "..data"));
  });
});

test("says nothing of data, packages and swap files, nor once closed", async () => {
  const [noisy, stopped, control] = [folder({ "experts/a.ts": "" }), folder(), folder()];
  const [ignoring, closed, witness] = [watched(noisy), watched(stopped), watched(control)];
  closed.watcher.close();
  write(noisy, { ".belay/cache/a.mjs": "", "node_modules/a/index.js": "", "out.log": "", "experts/.a.ts.swp": "" });
  write(stopped, { "belay.yaml": "" });
  // Two rounds of a third watcher outlast any report that the others had coming.
  for (const text of ["1", "22"]) await witness.reports(() => write(control, { "belay.yaml": text }));
  expect(ignoring.onChange).not.toHaveBeenCalled();
  expect(closed.onChange).not.toHaveBeenCalled();
});

test("is not stopped by a link that cannot be followed", async () => {
  const dir = folder({ "experts/b.ts": "" });
  for (const path of ["loop", "experts/a.ts"]) symlinkSync(join(dir, path), join(dir, path));
  await watched(dir).reports(() => write(dir, { "experts/b.ts": "1" }));
});
