import { spawnSync } from "node:child_process";
import { expect, it } from "vitest";

it("compiles what is right, and refuses wrong node names, state keys and tool arguments, and what Node 20 lacks", () => {
  const { status, stdout } = spawnSync(`npx --no-install tsc -p "${import.meta.dirname}"`, {
    shell: true,
    encoding: "utf8",
  });
  expect([status, stdout]).toEqual([0, ""]);
});
