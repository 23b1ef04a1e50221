import { execFile } from "node:child_process";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, it } from "vitest";
import { projectFolder } from "../../service.ts";
import { findProgram } from "../components.ts";

const bwrap = findProgram("bwrap", { setting: "BELAY_TEST_BWRAP", install: "apt-get install bubblewrap" });
const prlimit = findProgram("prlimit", { setting: "BELAY_TEST_PRLIMIT", install: "apt-get install util-linux" });

const onSmallDisk = (dir: string) => [bwrap, "--dev-bind", "/", "/", "--size", `${24 * 2 ** 20}`, "--tmpfs", dir];
const underSizeLimit = () => [prlimit, "--fsize=12000000"];
const REFUSED = "store_unavailable, retryable";

it.each([
  ["a disk that Belay has filled", onSmallDisk, "Belay"],
  ["a disk that another program has filled", onSmallDisk, "another program"],
  ["a file that has reached the limit on its size", underSizeLimit, "Belay"],
])("fails only the writes that do not fit, and can cancel and delete, with %s", async (_what, confine, filledBy) => {
  const { dir } = projectFolder();
  const [program, ...args] = [...confine(dir), process.execPath, join(import.meta.dirname, "fill-disk.mjs")];
  const { stdout } = await promisify(execFile)(program, [...args, dir, filledBy]);
  expect(JSON.parse(stdout)).toEqual({
    together: ["ok", REFUSED, "ok"],
    isLogSmallAfterHuge: true,
    afterHuge: "ok",
    full: [REFUSED, REFUSED],
    cancel: "ok",
    forget: "ok",
    delete: "ok",
    afterDelete: ["ok", "ok"],
    kept: 4,
    textLeft: [],
  });
});
