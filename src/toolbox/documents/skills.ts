import { posix } from "node:path";
import { z } from "zod";
import { messageOf } from "../../core/errors.ts";
import type { Tool, ToolFactory } from "../../core/tool.ts";
import { defineTool } from "../../tools/define-tool.ts";
import { abridge } from "../../util/text.ts";
import { Folder } from "../files/folder.ts";
import { readForModel } from "../files/read.ts";
import { type ProjectSettings, readOptionsAfter, word } from "../options.ts";
import { FolderCache, type FolderContents, isHidden } from "./folder-cache.ts";

export const skillsOptions = z.strictObject({
  folder: word.default("skills").describe("Holds a folder with a SKILL.md for each skill."),
});

const MAX_FILES_NAMED = 50;

interface Skill {
  name: string;
  description: string;
  body: string;
  /** From the top of the skills' folder. */
  home: string;
}

/** `load_skill`, whose description lists the runbooks in a folder. The text of one reaches the model only when it asks. */
export function skillsTool(settings: ProjectSettings, options: z.input<typeof skillsOptions> = {}): ToolFactory {
  const { folder } = readOptionsAfter(settings, skillsOptions, options, "skillsTool");
  const cache = new FolderCache(settings, folder, /(^|\/)skill\.md$/i, catalogue);
  return async (ctx) => {
    const { tools, problems } = await cache
      .current()
      .catch(() => ({ tools: [], problems: [`"${folder}" cannot be read`] }));
    for (const problem of problems) ctx.reportGap({ reason: `a skill is missing: ${problem}` });
    return tools;
  };
}

async function catalogue({ folder, files, problems }: FolderContents): Promise<{ tools: Tool[]; problems: string[] }> {
  const skills = new Map<string, Skill>();
  for (const { path, text } of files) {
    try {
      const skill = await parseSkill(text, posix.dirname(path), posix.basename(posix.join(folder.root, path, "..")));
      if (skills.has(skill.name)) throw new Error(`the name "${skill.name}" is taken`);
      skills.set(skill.name, skill);
    } catch (error) {
      problems.push(`${path}: ${messageOf(error).split("\n", 1)[0]}`);
    }
  }
  return { tools: skills.size > 0 ? [loader(skills, folder)] : [], problems };
}

/** Without front matter, a skill has its folder's name, and its first line for a description. */
async function parseSkill(text: string, home: string, folderName: string): Promise<Skill> {
  const [matter = "", yaml = ""] = /\s*^---[^\S\n]*\n(.*?)^---[^\S\n]*$/msy.exec(text) ?? [];
  const body = text
    .slice(matter.length)
    .replace(/^\s*\n/, "")
    .trimEnd();
  const fields = await fieldsOf(yaml);
  const line = (value: unknown): string => (typeof value === "string" ? value.replace(/[ \t\n]+/g, " ").trim() : "");
  const description = line(fields.description) || line(body.split("\n", 1)[0]?.replace(/^#+/, ""));
  if (!body) throw new Error("it has no instructions");
  return { name: line(fields.name) || folderName, description: abridge(description, 1024), body, home };
}

async function fieldsOf(yaml: string): Promise<Record<string, unknown>> {
  const { parse } = await import("yaml");
  // Text that was pasted from a web page can have a no-break space after a key.
  const spaced = yaml.replace(/^(\w+:)\p{Zs}/gmu, "$1 ");
  // People write `description: Use when: the disk is full`, which YAML refuses.
  const lenient = spaced.replace(
    /^description: +([^"'>|\s].*: .*)$/m,
    (_line, text) => `description: ${JSON.stringify(text)}`,
  );
  return Object(parse(lenient, { schema: "failsafe", logLevel: "error" }));
}

function loader(skills: ReadonlyMap<string, Skill>, root: Folder): Tool {
  const menu = Array.from(skills.values(), ({ name, description }) => `- ${name}: ${description}`);
  const tool = defineTool({
    name: "load_skill",
    description: ["Loads a runbook. If one fits the task, load it first and follow it. There are:", ...menu].join("\n"),
    schema: z.object({
      name: z.enum([...skills.keys()]),
      file: z
        .string()
        .max(1024)
        .optional()
        .describe("One of the skill's other files, to read in place of the runbook."),
      offset: z.int().min(1).optional().describe("The line of that file to start at."),
    }),
    readOnly: true,
    async run({ name, file, offset }, { signal }) {
      const { home = ".", body } = skills.get(name) ?? {};
      const folder = await Folder.at(await root.locate(home));
      if (file?.split(/[\\/]/).some((part) => part !== "." && isHidden(part)))
        throw new Error(`the skill has no "${file}"`);
      if (file) return readForModel(folder, { path: file, offset }, signal);
      const others: string[] = [];
      for await (const path of folder.walk(".", { skip: isHidden, signal })) {
        if (!/^skill\.md$/i.test(path) && others.push(path) === MAX_FILES_NAMED) break;
      }
      return others.length > 0 ? `${body}\n\n[This skill's other files: ${others.join(", ")}]` : body;
    },
  });
  return { ...tool, kind: "skill" };
}
