import { execFileSync } from "node:child_process";
import fs from "node:fs";
import { join } from "node:path";
import { defineCommand } from "belay";
import { shellTools } from "belay/tools";
import fc from "fast-check";
import { describe, expect, it } from "vitest";
import { z } from "zod";
import { parseScript, writeScript } from "../../src/toolbox/shell/script.ts";
import { LongInteger } from "../../src/util/json-text.ts";
import { projectFolder } from "../service.ts";
import { bench, failure } from "./bench.ts";

/** With no sandbox, so that the policy alone is on trial. `bin/` is on the PATH. */
function project(env = {}) {
  const { dir } = projectFolder({ "ws/local/sub/a.txt": "one\ntwo\n", "bin/kube": '#!/bin/sh\necho "kube $*"\n' });
  fs.chmodSync(join(dir, "bin/kube"), 0o755);
  const settings = { dir, env: { AGENT_WORKSPACE: "ws", PATH: `.:${dir}/bin:/usr/bin:/bin`, ...env } };
  return { dir, settings, has: (name) => fs.existsSync(join(dir, "ws/local", name)) };
}

function shell(options, env) {
  const made = project(env);
  const tools = bench(shellTools(made.settings, { allow: ["*"], approval: false, sandbox: "off", ...options }));
  return { ...made, ...tools, exec: (command, rest) => tools.call("shell_exec", { command, ...rest }) };
}

function isAlive(pid) {
  try {
    return !execFileSync("ps", ["-o", "stat=", "-p", String(pid)], { encoding: "utf8" }).startsWith("Z");
  } catch {
    return false;
  }
}

describe("running", () => {
  it("is off unless something is allowed, and asks first if everything is", async () => {
    expect(() => shellTools({}, {})).toThrow("allow");
    const { exec, has } = shell({ approval: undefined });
    expect((await exec("touch made")).interrupts).toHaveLength(1);
    expect(has("made")).toBe(false);
    expect((await shell({ allow: ["echo"], approval: undefined }).exec("echo hi")).text).toBe("hi");
  });

  it("gives the output and the exit code, from the workspace, with no input", async () => {
    const { exec } = shell();
    expect(await exec("cat; cat *.txt; echo oops >&2; exit 3", { cwd: "sub" })).toMatchObject({
      outcome: "error",
      text: "Exit code 3.\none\ntwo\n[stderr]\noops",
      data: { exitCode: 3, stdout: "one\ntwo\n", stderr: "oops\n" },
    });
    expect(await exec("pwd", { cwd: "../.." })).toMatchObject(failure("inside the workspace"));
  });

  it("passes on the extra variables, and none of the service's", async () => {
    const { exec } = shell({ env: { REGION: "eu" } }, { OPENAI_API_KEY: "sk-secret", TZ: "UTC" });
    const names = (await exec("env")).text.split("\n").map((line) => line.split("=")[0]);
    expect(names.filter((name) => !/^(PWD|SHLVL|_)$/.test(name)).sort()).toEqual(["HOME", "PATH", "REGION", "TZ"]);
  });

  it("ends the whole process group at the time-out, and calls the outcome unknown", async () => {
    const { exec } = shell({}, { AGENT_SHELL_TIMEOUT: "1.5" });
    const { outcome, attempts, text } = await exec("trap '' TERM; sleep 50 & echo pid=$!; wait");
    expect({ outcome, attempts }).toEqual({ outcome: "unknown", attempts: 1 });
    expect(text).toContain("stopped after 1500 ms");
    await expect.poll(() => isAlive(/pid=(\d+)/.exec(text)[1])).toBe(false);
  });

  it("leaves nothing behind when the command ends, or the run is cancelled", async () => {
    const { exec, call, dir } = shell();
    const { text: stray } = await exec("sleep 50 & echo $!");
    const cancel = new AbortController();
    const calling = call("shell_exec", { command: "echo $$ >pid; sleep 50" }, { signal: cancel.signal });
    const pid = () => fs.readFileSync(join(dir, "ws/local/pid"), "utf8").trim();
    await expect.poll(pid).toMatch(/\d/);
    cancel.abort();
    expect((await calling).outcome).toBe("unknown");
    await expect.poll(() => [stray, pid()].some(isAlive)).toBe(false);
  });

  it("caps the output, and keeps room for errors", async () => {
    const { exec } = shell({}, { AGENT_SHELL_MAX_OUTPUT: "1KB" });
    const { data, text } = await exec("yes é | head -c 300000; echo broken >&2");
    expect(data).toMatchObject({ stderr: "broken\n", droppedBytes: 300_007 - 1024, stdout: "é\n".repeat(339) });
    expect(text).toContain("more bytes of output were dropped");
  });

  it("names a default that it cannot read", () => {
    expect(() => shell({}, { AGENT_SHELL_TIMEOUT: "soon" })).toThrow("AGENT_SHELL_TIMEOUT must be a number");
  });

  it("runs nothing if a sandbox is required and missing", async () => {
    const { exec } = shell({ sandbox: "required" }, { PATH: "/nowhere" });
    expect(await exec("echo hi")).toMatchObject({
      outcome: "unavailable",
      text: expect.stringContaining("bubblewrap"),
    });
  });
});

describe("allow and deny lists", () => {
  const WAYS_ROUND = [
    ...["touch made", "echo a; touch made", "echo a\ntouch made", "echo a && touch made", "echo a | touch made"],
    ...["echo a & touch made", "echo $(touch made)", "echo `touch made`", 'echo "$(touch made)"', "(touch made)"],
    ...["echo <(touch made)", "echo a >made", "echo a >/dev/null/../../made", "t'ou'ch made", "t\\ouch made"],
    ...["/usr/bin/touch made", "./tap made", "tap made", "/usr/bin/tou?h made", "A=1 touch made", "{ touch made; }"],
    ...["env touch made", "echo made | xargs touch", "sh -c 'touch made'", "echo touch made | sh", "eval touch made"],
    ...["command touch made", "exec touch made", "timeout 5 touch made", "nice touch made", "! touch made"],
    ...["find . -exec touch made ';'", "awk 'BEGIN{system(\"touch made\")}'", "sort --compress-program=touch"],
    "if echo; then touch made; fi",
  ];

  it.each([[{ allow: ["echo", "find", "sort"] }], [{ deny: ["touch"] }]])("holds with %j", async (lists) => {
    const { exec, has, dir } = shell(lists);
    fs.symlinkSync("/usr/bin/touch", join(dir, "bin/tap"));
    fs.symlinkSync("/usr/bin/touch", join(dir, "ws/local/tap"));
    for (const command of WAYS_ROUND) {
      expect(await exec(command), command).toMatchObject(failure("shell_exec failed"));
      expect(has("made"), command).toBe(false);
    }
    expect((await exec("find . -name '*.txt' 2>/dev/null | sort &&\n echo 'a; $b' \"c\\\"d\" 2>&1")).text).toBe(
      './sub/a.txt\na; $b c"d',
    );
  });

  it("runs no part of a line that has a refused part", async () => {
    const { exec, has } = shell({ allow: ["touch"] });
    expect(await exec("touch made; ls")).toMatchObject(failure('must start with one of "touch"'));
    expect(has("made")).toBe(false);
  });

  it("lets an interpreter past a deny list only if it is named", async () => {
    const command = "awk 'END { print NR }' sub/a.txt";
    expect(await shell({ deny: ["touch"] }).exec(command)).toMatchObject(failure("can run other programs"));
    expect((await shell({ allow: ["*", "awk"], deny: ["touch"] }).exec(command)).text).toBe("2");
  });

  it("never takes a program from the workspace", async () => {
    const { exec, dir } = shell({ allow: ["ls"] });
    fs.copyFileSync(join(dir, "bin/kube"), join(dir, "ws/local/ls"));
    expect((await exec("ls")).text).toBe("ls\nsub");
  });

  it("allows by the first arguments, and denies by arguments anywhere", async () => {
    const { exec } = shell({ allow: ["kube get", "kube logs"], deny: ["kube secrets", "kube -rf", "kube --force"] });
    const refused = [
      "kube delete a",
      "kube",
      "kube getx",
      "kube get -n a secrets",
      "kube logs -f -vr",
      "kube get --forc=1",
    ];
    for (const command of refused) expect((await exec(command)).outcome, command).toBe("error");
    expect((await exec("kube logs -f --format=x web")).text).toBe("kube logs -f --format=x web");
  });

  it.each(["xargs", "bash", "/usr/bin/env ls", "ls; rm", "./run.sh"])("does not take %j as a rule", (rule) => {
    expect(() => shellTools({}, { allow: [rule] })).toThrow("is not a usable rule");
  });

  it("hands the shell exactly the words that it read", () => {
    const words = fc.array(fc.string({ unit: fc.constantFrom(..."ab '\"\\$`;|&\n*#~(") }), { minLength: 1 });
    const lines = fc.sample(words, { seed: 6, numRuns: 200 });
    const steps = lines.map((args) => ({ argv: ["printf", "%s\\0", ...args], redirects: [], joint: ";" }));
    const script = writeScript(steps);
    expect(parseScript(script)).toEqual(steps);
    expect(execFileSync("/bin/sh", ["-c", script], { encoding: "utf8" }).split("\0")).toEqual([...lines.flat(), ""]);
  });
});

describe("background jobs", () => {
  const thread = { threadId: "t" };
  const start = async ({ call }, command) =>
    /job_\w+/.exec((await call("shell_exec_background", { command }, thread)).text)[0];

  it("outlast their run, and give each piece of output once", async () => {
    const tools = shell();
    const id = await start(
      tools,
      "echo early; timeout 50 sh -c 'until [ -e go ]; do sleep 0.05; done'; echo late; exit 2",
    );
    const check = async (rest) => (await tools.call("shell_job", { id, ...rest }, thread)).text;
    await expect.poll(check).toBe("The job is still running.\nearly");
    await tools.exec("touch go");
    expect(await check({ wait_seconds: 50 })).toBe("The job ended with exit code 2.\nlate");
  });

  it("can be stopped, but only from their own tenant and thread", async () => {
    const tools = shell();
    const stop = { id: await start(tools, "sleep 50"), stop: true };
    expect(await tools.call("shell_job", stop, { threadId: "other" })).toMatchObject(failure("has no job"));
    expect(await tools.call("shell_job", stop, { ...thread, tenant: "acme" })).toMatchObject(failure("has no job"));
    expect((await tools.call("shell_job", stop, thread)).text).toBe("The job was stopped.");
  });

  it("obey the policy and their own time-out", async () => {
    const tools = shell({ allow: ["sleep"], backgroundTimeoutMs: 50 });
    expect(await tools.call("shell_exec_background", { command: "ls" })).toMatchObject(failure("not allowed"));
    const id = await start(tools, "sleep 50");
    expect((await tools.call("shell_job", { id, wait_seconds: 40 }, thread)).text).toBe("The job was stopped.");
  });

  it("are limited for each tenant, and end at shutdown", async () => {
    const { step, graph, dir } = shell();
    const calls = Array.from({ length: 9 }, (_, n) => [
      "shell_exec_background",
      { command: `echo $$ >>pids; sleep 5${n}` },
    ]);
    const { toolCalls } = await step(calls, { tenant: "busy" });
    expect(toolCalls.map(({ outcome }) => outcome).sort()).toEqual([...Array(8).fill("ok"), "unavailable"]);
    const pids = () => fs.readFileSync(join(dir, "ws/busy/pids"), "utf8").trim().split("\n");
    await expect.poll(pids).toHaveLength(8);
    await graph.close({ drainMs: 0 });
    await expect.poll(() => pids().some(isAlive)).toBe(false);
  });
});

describe("defineCommand", () => {
  function command(definition) {
    const made = project();
    const whole = { name: "c", description: "", ...definition, shell: { sandbox: "off", ...definition.shell } };
    const { call } = bench(defineCommand(whole, made.settings));
    return { ...made, run: (args) => call("c", args) };
  }

  it("passes a long integer on with its digits", async () => {
    const schema = { type: "object", properties: { id: { type: "integer" }, filter: { type: "object" } } };
    const id = new LongInteger("7340032118845512193");
    const { run } = command({ command: "printf '<%s>' {id} {filter}", schema });
    expect((await run({ id, filter: { id } })).text).toBe(`<${id}><{"id":${id}}>`);
  });

  it("keeps each argument one argument, whatever is in it", async () => {
    const { run, has } = command({ command: "printf '<%s>' {a} --b={b} | cat" });
    const a = "x'; touch made; echo $(touch made) `touch made` * {b}\n";
    expect((await run({ a, b: "two words" })).text).toBe(`<${a}><--b=two words>`);
    expect(has("made")).toBe(false);
    expect((await run({ a })).outcome).toBe("invalid");
  });

  it("does not let a value become an option, unless it is a listed choice or follows --", async () => {
    const schema = z.object({ mode: z.enum(["-a", "-b"]), pod: z.string(), text: z.string() });
    const { run } = command({ command: ["kube", "{mode}", "{pod}", "--", "{text}"], schema });
    expect(await run({ mode: "-a", pod: "--all", text: "" })).toMatchObject(failure('"pod" cannot start with "-"'));
    expect((await run({ mode: "-a", pod: "web", text: "-x" })).text).toBe("kube -a web -- -x");
  });

  it("repeats a word for a list, drops it for a missing value, and leaves other braces alone", async () => {
    const schema = z.object({ labels: z.array(z.string()), tail: z.int().optional() });
    const { run } = command({ command: "kube --label={labels} --tail={tail} {other} {{end}}", schema });
    expect((await run({ labels: ["a", "b"] })).text).toBe("kube --label=a --label=b {other} {{end}}");
  });

  it.each([
    ["{program} a", "must be fixed"],
    ["sh -c 'echo {x}'", "as code"],
    ["python3 -c {x}", "as code"],
    ["awk -F : {x}", "as code"],
    ["awk -v n=1 {x}", "as code"],
    ["python3 -W ignore {x}", "as code"],
    ["ssh host {x}", "would run its arguments"],
    ["find . -exec {x} ';'", "would run its arguments"],
    ["echo $HOME", "cannot be used here"],
    ["", "needs a"],
  ])("refuses to define %j", (text, reason) => {
    expect(() => command({ command: text })).toThrow(reason);
  });

  it("gives a fixed script its arguments", async () => {
    expect((await command({ command: `sh -c 'echo "[$1]"' _ {x}` }).run({ x: "$(id)" })).text).toBe("[$(id)]");
  });

  it("obeys the lists, with the values filled in", async () => {
    const { run } = command({ command: "kube get {kind}", shell: { allow: ["kube"], deny: ["kube secrets"] } });
    expect((await run({ kind: "pods" })).text).toBe("kube get pods");
    expect(await run({ kind: "secrets" })).toMatchObject(failure("is denied"));
  });

  it("holds a function to the same lists, cap and time-out", async () => {
    const { run } = command({
      shell: { allow: ["kube"], maxOutputBytes: 20 },
      schema: z.object({ program: z.string() }),
      run: async ({ program }, { exec }) => (await exec([program, "a;b"])).stdout.repeat(9),
    });
    expect((await run({ program: "kube" })).text).toBe("kube a;b\nkube a;b\nk…");
    expect(await run({ program: "ls" })).toMatchObject(failure("not allowed"));
    const stuck = { shell: { timeoutMs: 20 }, run: () => new Promise(() => {}) };
    expect((await command(stuck).run({})).outcome).toBe("unknown");
    expect((await command({ ...stuck, readOnly: true }).run({})).outcome).toBe("unavailable");
  });
});
