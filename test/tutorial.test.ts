// Follows docs/tutorial.md: every command, edit and expected output is read from the page.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { cpSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { createInterface } from "node:readline";
import { marked, type Tokens } from "marked";
import { expect, it, onTestFinished } from "vitest";
import { serving } from "./cli/binary.ts";
import { projectFolder } from "./service.ts";

const ROOT = resolve(import.meta.dirname, "..");
const START = "npm start -- ";
/** The page tells the reader to put an id from earlier output in place of each of these. */
const IDS = { "<question>": /int_\w+/, "<thread>": /thread_\w+/ };

const blocks = marked
  .lexer(readFileSync(join(ROOT, "docs/tutorial.md"), "utf8"))
  .filter((token): token is Tokens.Code => token.type === "code");

/** What the page shows, as a pattern. `…` stands for a part of a line, or for any lines if it stands alone. */
function patternOf(shown: string): RegExp {
  const literal = (line: string): string => line.replace(/[$()*+.?[\\\]^{|}]/g, "\\$&").replace(/ +/g, " +");
  const lines = shown
    .split("\n")
    .map((line) => (line === "…" ? "(.*\n)*" : `${literal(line).replaceAll("…", ".+")}\n`));
  return new RegExp(shown ? `^${lines.join("")}\n*$` : "^$");
}

/** One shell for all commands, so that an alias and the current folder last as they do in a terminal. */
function openTerminal(cwd: string) {
  const shell = spawn("sh", { cwd, env: { PATH: process.env.PATH, NODE_NO_WARNINGS: "1" } });
  const closed = once(shell, "close");
  onTestFinished(async () => {
    shell.stdin.end();
    await closed;
  });
  const lines = createInterface(shell.stdout)[Symbol.asyncIterator]();
  shell.stdin.write("exec 2>&1\n");
  return async (commands: string): Promise<{ output: string; failed: boolean }> => {
    shell.stdin.write(`${commands}\necho "exit status $?"\n`);
    let output = "";
    for (let line = await lines.next(); !line.done; line = await lines.next()) {
      const [, status] = /^exit status (\d+)$/.exec(line.value) ?? [];
      if (status) return { output, failed: status !== "0" };
      output += `${line.value}\n`;
    }
    throw new Error(`the shell ended at: ${commands}\n${output}`);
  };
}

function applyDiff(file: string, diff: string): void {
  const [before = "", after = ""] = diff.split("\n").map((line) => line.slice(1));
  const source = readFileSync(file, "utf8");
  expect(source).toContain(before);
  writeFileSync(file, source.replace(before, after));
}

it("gives the output that the tutorial shows, at every step", async () => {
  const { dir } = projectFolder();
  const clone = join(dir, "a clone");
  cpSync(join(ROOT, "examples/first-alert"), join(clone, "examples/first-alert"), {
    recursive: true,
    filter: (path) => !/first-alert.(\.belay|restarts\.log)/.test(path),
  });
  symlinkSync(join(ROOT, "dist"), join(clone, "dist"));
  const type = openTerminal(clone);
  let service: Awaited<ReturnType<typeof serving>> | undefined;
  let screen = "";

  for (const [index, { lang, text }] of blocks.entries()) {
    const next = blocks[index + 1];
    const shown = next?.lang === "text" ? next.text : "";
    if (lang === "text") {
      expect(blocks[index - 1]?.lang).toBe("sh");
    } else if (lang === "diff") {
      applyDiff(join(dir, "first-alert/experts/sentinel.ts"), text);
    } else if (text.startsWith(START)) {
      service?.child.kill("SIGINT");
      await service?.ended;
      // The checkout is built already, and `npm start` would then do no more than this.
      service = await serving(clone, ...text.slice(START.length).split(" "));
      await expect.poll(() => service?.seen.stdout).toMatch(patternOf(shown));
    } else {
      const commands = text.replace(/<question>|<thread>/g, (name) => IDS[name].exec(screen)?.[0] ?? name);
      let result = await type(commands);
      // The page says to ask again while the expert is at work.
      for (let tries = 0; tries < 300 && result.output.includes("Nothing is waiting"); tries++)
        result = await type(commands);
      expect(result, commands).toEqual({
        output: expect.stringMatching(patternOf(shown)),
        failed: /^(belay:|FAIL) /m.test(shown),
      });
      screen += result.output;
    }
  }
  expect(screen).toMatch(/^\? Run restart_service.*^✓ restart_service.*^pass .*^FAIL /ms);
}, 300_000);
