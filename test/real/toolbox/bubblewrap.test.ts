import fs from "node:fs";
import { dirname, join } from "node:path";
import { shellTools } from "belay/tools";
import { expect, it } from "vitest";
import { listen } from "../../listen.ts";
import { projectFolder } from "../../service.ts";
import { bench } from "../../toolbox/bench.ts";
import { findProgram } from "../components.ts";

const bwrap = findProgram("bwrap", { setting: "BELAY_TEST_BWRAP", install: "apt-get install bubblewrap" });

function sandboxed(options = {}) {
  const { dir } = projectFolder({ ".env": "KEY=secret", "ws/other/theirs.txt": "theirs", "docs/guide.txt": "guide" });
  const PATH = [dirname(bwrap), dirname(process.execPath), "/usr/bin", "/bin"].join(":");
  const tools = shellTools({ dir, env: { PATH } }, { allow: ["*"], approval: false, workspace: "ws", ...options });
  const { call } = bench(tools);
  return { dir, exec: (command) => call("shell_exec", { command }) };
}

it("is used where it is present: a command changes its workspace and nothing else", async () => {
  const { dir, exec } = sandboxed();
  expect((await exec(`echo mine >a.txt; echo lost >${dir}/b.txt; test -w /usr || echo fixed`)).text).toBe("fixed");
  expect(fs.readFileSync(join(dir, "ws/local/a.txt"), "utf8")).toBe("mine\n");
  expect(fs.existsSync(join(dir, "b.txt"))).toBe(false);
});

it("hides the project, other tenants and the service's process", async () => {
  const { dir, exec } = sandboxed();
  const paths = [`${dir}/.env`, "../other", "/etc/shadow", `/proc/${process.pid}`, "."];
  expect((await exec(`for p in ${paths.join(" ")}; do test -e $p && echo $p; done`)).text).toBe(".");
});

it("shows mounts read-only, and still hides what lies inside them", async () => {
  const { dir, exec } = sandboxed({ mounts: ["."] });
  const { text } = await exec(`cat ${dir}/docs/guide.txt; echo; test -w ${dir}/docs || ls ..`);
  expect(text).toBe("guide\nlocal");
});

it("has no network unless that is allowed", async () => {
  const { port } = await listen((_request, response) => response.end());
  const command = `bash -c '(: <>/dev/tcp/127.0.0.1/${port}) 2>/dev/null && echo reached || echo cut off'`;
  expect((await sandboxed().exec(command)).text).toBe("cut off");
  expect((await sandboxed({ network: true }).exec(command)).text).toBe("reached");
});

it("keeps a denied program from an allowed one that can start others", async () => {
  const command = `awk 'BEGIN { system("/usr/bin/touch made || /bin/touch made; mkdir fine") }'`;
  const { dir, exec } = sandboxed({ allow: ["awk"], deny: ["touch"] });
  await exec(command);
  expect(fs.readdirSync(join(dir, "ws/local"))).toEqual(["fine"]);
});

it("ends even a process that has left its group", async () => {
  const { exec } = sandboxed({ timeoutMs: 3000 });
  expect((await exec("setsid flock held sleep 40 & sleep 40")).outcome).toBe("unknown");
  await expect
    .poll(async () => (await exec("test -e held && flock -n held echo free")).text, { timeout: 20_000 })
    .toBe("free");
});
