import { Mutex } from "async-mutex";
import { z } from "zod";
import type { Tool, ToolContext } from "../../core/tool.ts";
import { createTools } from "../../tools/define-tool.ts";
import { approvalOption, type ProjectSettings, readOptionsAfter } from "../options.ts";
import { editFile, MAX_WRITE_BYTES } from "./edit.ts";
import type { Folder } from "./folder.ts";
import { LimitedLines } from "./limited-lines.ts";
import { readForModel } from "./read.ts";
import { glob, grep } from "./search.ts";
import { Workspace, workspaceOptions } from "./workspace.ts";

export const fileOptions = workspaceOptions.extend({
  write: z.boolean().default(false).describe("Adds write_file, edit_file and mkdir."),
  approval: approvalOption.default(false).describe("Whether a person must approve each write."),
});

const MAX_ENTRIES = 1000;

const path = z.string().min(1).max(1024).describe("From the top of the workspace.");
const start = z.string().max(1024).default(".").describe("A folder; the top of the workspace if not given.");
const pattern = z.string().min(1).max(300);
const content = z
  .string()
  .refine((text) => Buffer.byteLength(text) <= MAX_WRITE_BYTES, `must have at most ${MAX_WRITE_BYTES} bytes`);

/** The calls of one step run side by side, and two edits of one file must both count. */
const writing = new Mutex();

/** `ls`, `read_file`, `glob` and `grep` in the tenant's workspace; with `write`, also `write_file`, `edit_file` and `mkdir`. */
export function fileTools(settings: ProjectSettings, options: z.input<typeof fileOptions> = {}): Tool[] {
  const { write, approval, ...place } = readOptionsAfter(settings, fileOptions, options, "fileTools");
  const workspace = new Workspace(settings, place);
  return [...readers(workspace), ...(write ? writers(workspace, approval) : [])];
}

function readers(workspace: Workspace): Tool[] {
  return createTools({
    ls: {
      description: "Lists a folder of the workspace. Folders end in a slash.",
      schema: z.object({ path: start }),
      readOnly: true,
      async run(args, ctx) {
        const entries = await (await workspace.of(ctx)).list(args.path);
        const shown = new LimitedLines(MAX_ENTRIES);
        const isWhole = entries.every(({ name, kind }) => shown.add(kind === "folder" ? `${name}/` : name));
        return shown.text("The folder is empty.", isWhole ? [] : [`There are ${entries.length} in all. Use glob.`]);
      },
    },
    read_file: {
      description: "Reads a text file or an image from the workspace.",
      schema: z.object({
        path,
        offset: z.int().min(1).optional().describe("The line to start at; the first is 1."),
        limit: z.int().min(1).optional().describe("How many lines at most."),
      }),
      readOnly: true,
      run: async (args, ctx) => readForModel(await workspace.of(ctx), args, ctx.signal),
    },
    glob: {
      description: "Finds files in the workspace by name.",
      schema: z.object({
        pattern: pattern.describe("Such as *.log (at any depth) or etc/**/*.{yaml,json}."),
        path: start,
      }),
      readOnly: true,
      run: async (args, ctx) => glob(await workspace.of(ctx), args, ctx.signal),
    },
    grep: {
      description: "Finds the lines of the workspace's text files that match a regular expression.",
      schema: z.object({
        pattern: pattern.describe("RE2 syntax: no look-around and no back-references."),
        path: start.describe("A file or a folder; the whole workspace if not given."),
        glob: pattern.optional().describe("Only files that fit this, such as *.log."),
        ignore_case: z.boolean().default(false),
      }),
      readOnly: true,
      run: async (args, ctx) => grep(await workspace.of(ctx), args, ctx.signal),
    },
  });
}

function writers(workspace: Workspace, approval: z.output<typeof approvalOption>): Tool[] {
  const inTurn = <T>(ctx: ToolContext, work: (folder: Folder) => Promise<T>): Promise<T> =>
    writing.runExclusive(async () => {
      ctx.signal.throwIfAborted();
      return work(await workspace.of(ctx));
    });
  return createTools({
    write_file: {
      description: "Creates a text file in the workspace, with any folders that it needs, or replaces all of it.",
      schema: z.object({ path, content }),
      approval,
      async run(args, ctx) {
        await inTurn(ctx, (folder) => folder.write(args.path, args.content));
        return `Wrote ${Buffer.byteLength(args.content)} bytes to ${args.path}.`;
      },
    },
    edit_file: {
      description: "Replaces exact text in a file of the workspace.",
      schema: z.object({
        path,
        old_string: z.string().min(1).describe("It must occur once, unless replace_all is set."),
        new_string: z.string(),
        replace_all: z.boolean().default(false),
      }),
      approval,
      async run(args, ctx) {
        const places = await inTurn(ctx, (folder) => editFile(folder, args));
        return `Changed ${places} ${places === 1 ? "place" : "places"} in ${args.path}.`;
      },
    },
    mkdir: {
      description: "Creates a folder in the workspace, and those above it.",
      schema: z.object({ path }),
      safe: true,
      approval,
      async run(args, ctx) {
        await inTurn(ctx, (folder) => folder.makeFolder(args.path));
        return `The folder ${args.path} is there.`;
      },
    },
  });
}
