import { z } from "zod";
import { PATH_CHOICE } from "../config/choice.ts";
import type { ConfigNode } from "../config/config-node.ts";
import type { Modules } from "../config/expert-code.ts";
import { locateNamedFile, type VariableSource } from "../config/variables.ts";
import { messageOf } from "../core/errors.ts";
import type { Middleware } from "../core/middleware.ts";
import { detectPromptInjection } from "../middleware/prompt-injection.ts";
import { redact } from "../middleware/redact.ts";
import { validateMessages } from "../middleware/validators.ts";
import { restricting } from "../util/restricting.ts";
import { fold } from "../util/suggest.ts";
import { importMiddleware } from "./middleware-file.ts";
import { type CatalogueItem, item, makeChoice, optionsOf, refuse } from "./yaml-catalogue.ts";

/** What an entry of the list stands for. Entries with the same `key` are the same middleware. */
interface Entry {
  key: string;
  make(modules: Modules): Middleware | Promise<Middleware[]>;
}

const text = z.string().min(1);

/** A regular expression, bare or as `/source/flags`. */
const pattern = text.transform((written, ctx): RegExp => {
  const fail = (message: string): never => {
    ctx.issues.push({ code: "custom", message, input: written });
    return z.NEVER;
  };
  if (written.includes("\b")) return fail("has \\b in double quotes, where it means a backspace; use single quotes");
  const [, source = written, flags] = /^\/(.+)\/([gimsu]*)$/s.exec(written) ?? [];
  try {
    const compiled = new RegExp(source, flags);
    return compiled.test("") ? fail("matches an empty text, and so would match everywhere") : compiled;
  } catch (error) {
    // The message begins by quoting the pattern, which may hold a secret.
    const reason = messageOf(error).split(": ").at(-1);
    return fail(`is not a regular expression of JavaScript (${reason}); list plain text under texts`);
  }
});

const redactOptions = z.strictObject({
  patterns: restricting(z.array(pattern)).optional().describe("Regular expressions. What they match is removed."),
  texts: restricting(z.array(text)).optional().describe("Texts that are removed wherever they appear."),
  secrets: z.boolean().optional().describe("Whether common keys, tokens and passwords are removed. Default: true."),
  replacement: z.string().optional().describe("Default: [redacted]."),
});

const validateOptions = z.strictObject({
  maxChars: restricting(z.int().min(1)).optional(),
  roles: restricting(z.array(z.enum(["user", "assistant", "system", "tool"])).min(1)).optional(),
});

const injectionOptions = z.strictObject({ strict: restricting(z.boolean()).optional() });

function readyMade<S extends z.ZodType>(
  name: string,
  schema: S,
  make: (options: z.output<S>) => Middleware,
): Record<string, CatalogueItem<Entry, VariableSource>> {
  const asText = (_key: string, value: unknown): unknown => (value instanceof RegExp ? String(value) : value);
  const entry = (options: z.output<S>): Entry => ({
    key: JSON.stringify([name, options], asText),
    make: () => make(options),
  });
  return { [name]: item(schema, entry) };
}

export const MIDDLEWARE: Record<string, CatalogueItem<Entry, VariableSource>> = {
  ...readyMade("redact", redactOptions, ({ patterns = [], texts = [], ...options }) =>
    redact({ ...options, patterns: [...texts, ...patterns] }),
  ),
  ...readyMade("validate_messages", validateOptions, validateMessages),
  ...readyMade("detect_prompt_injection", injectionOptions, detectPromptInjection),
  file: item(z.strictObject({ path: text }), ({ path }, source) => fileEntry(path, source), "path"),
};

/** Makes the middleware that YAML files list. What several of them list is made once, and so applies once to a call. */
export class YamlMiddleware {
  readonly #made = new Map<string, ReturnType<Entry["make"]>>();

  constructor(private readonly modules: Modules) {}

  /** Throws a `ConfigError` for the first entry that is wrong. */
  async of(list: ConfigNode, source: VariableSource): Promise<Middleware[]> {
    const all: Middleware[] = [];
    for (const choice of list.children) {
      const { key, make } = entryOf(choice, source);
      try {
        const made = this.#made.get(key) ?? make(this.modules);
        this.#made.set(key, made);
        all.push(...[await made].flat());
      } catch (error) {
        refuse(choice, messageOf(error));
      }
    }
    return all;
  }
}

function entryOf(choice: ConfigNode, source: VariableSource): Entry {
  const { key: name, value: options } = optionsOf(choice);
  if (PATH_CHOICE.test(name)) {
    if (options != null) refuse(choice, "a file takes no options; set them in the file itself");
    return fileEntry(name, source);
  }
  // The name that code imports, such as `validateMessages`, counts too.
  const [, meant] = Object.entries(MIDDLEWARE).find(([known]) => fold(known) === fold(name)) ?? [];
  return makeChoice(meant ? { [name]: meant } : MIDDLEWARE, choice, source);
}

function fileEntry(written: string, source: VariableSource): Entry {
  const path = locateNamedFile(written, source);
  return { key: path, make: (modules) => importMiddleware(path, source.dir, modules) };
}
