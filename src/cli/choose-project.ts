import { relative, resolve } from "node:path";
import type { Command } from "commander";
import { findProject } from "../config/find-project.ts";
import { describeStandIns } from "../config/folders.ts";
import { aside } from "./terminal.ts";

/** The commands that run experts or servers. `serve` and `doctor` name the packaged files in their own output. */
const USE_FILES = ["chat", "drill", "replay", "eval", "mcp list", "mcp tools", "mcp call", "mcp serve"];

/** Sets a command's `--dir`, if none was given. The current folder stays, so a file argument means what the user typed. */
export function chooseProject(command: Command): void {
  const name = command.parent?.parent ? `${command.parent.name()} ${command.name()}` : command.name();
  const isDefault = command.getOptionValueSource("dir") === "default";
  const found = isDefault ? findProject(".") : undefined;
  const above = found === resolve(".") ? undefined : found;
  if (name === "init") {
    if (above && command.args.length === 0)
      aside.line(["yellow", `This makes a new project inside the one in ${above}.`]);
    return;
  }
  if (above) command.setOptionValue("dir", relative(".", above));
  const { dir, url } = command.opts<{ dir: string; url?: string }>();
  if (url !== undefined) return;
  if (above) aside.line(["dim", `Using the project in ${above}`]);
  const standIns = USE_FILES.includes(name) && describeStandIns(dir);
  if (standIns) aside.line(["dim", standIns]);
}
