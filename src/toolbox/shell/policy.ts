import { basename } from "node:path";
import { z } from "zod";
import { messageOf } from "../../core/errors.ts";
import { quoted } from "../../util/text.ts";
import { word } from "../options.ts";
import { launcherKind, launchingArgument } from "./launchers.ts";
import { findPrograms, ownFile } from "./programs.ts";
import { parseScript, type Step } from "./script.ts";

/** In an allow list: any program. */
export const ANY = "*";

type Rule = readonly [program: string, ...args: string[]];

function ruleOf(text: string): Rule {
  const [step, ...others] = parseScript(text);
  const [program, ...args] = step?.argv ?? [];
  if (!program || others.length > 0) throw new Error("it must be one program, perhaps with its first arguments");
  if (/^[^/]+\//.test(program)) throw new Error("a program's path must be absolute");
  return [program, ...args];
}

function rules(check: (text: string) => void): z.ZodArray<z.ZodString> {
  return z.array(
    word.superRefine((text, ctx) => {
      try {
        check(text);
      } catch (error) {
        ctx.addIssue({ code: "custom", message: `is not a usable rule: ${messageOf(error)}` });
      }
    }),
  );
}

export const denyList = rules(ruleOf);

export const allowList = rules((text) => {
  const kind = text === ANY ? undefined : launcherKind(ruleOf(text)[0]);
  if (kind === "shell" || kind === "wrapper") throw new Error("it runs other programs, so it would allow them all");
}).min(1);

/** Which commands may run. A rule is a program, and perhaps some of its arguments. */
export class Policy {
  readonly #allowsAny: boolean;
  readonly #allow: Rule[];
  readonly #deny: Rule[];

  /** `path` has the folders in which programs are looked for. */
  constructor(
    { allow, deny }: { allow: readonly string[]; deny: readonly string[] },
    private readonly path: readonly string[],
  ) {
    this.#allowsAny = allow.includes(ANY);
    this.#allow = allow.filter((rule) => rule !== ANY).map(ruleOf);
    this.#deny = deny.map(ruleOf);
  }

  get isOpen(): boolean {
    return this.#allowsAny && this.#deny.length === 0;
  }

  /** The steps, each with its program's full path, so that no built-in of the shell can run. Throws if any is refused. */
  async admit(steps: readonly Step[]): Promise<Step[]> {
    const admitted: Step[] = [];
    for (const step of steps) {
      const [name = "", ...args] = step.argv;
      admitted.push({ ...step, argv: [await this.#program(name, args), ...args] });
    }
    return admitted;
  }

  /** The files of the programs that are denied whatever their arguments. */
  async deniedFiles(): Promise<string[]> {
    const whole = this.#deny.filter((rule) => rule.length === 1);
    return (await Promise.all(whole.map(([program]) => this.#filesOf(program)))).flat();
  }

  async #program(name: string, args: readonly string[]): Promise<string> {
    const fits = ([program, ...first]: Rule): boolean => program === name && first.every((arg, i) => arg === args[i]);
    const allowed = this.#allow.find(fits);
    if (!this.#allowsAny && !allowed) {
      throw new Error(`this use of "${name}" is not allowed; commands must start with one of ${listed(this.#allow)}`);
    }
    if (name.includes("/") && this.isOpen) return name;
    if (name.includes("/") && !allowed) throw new Error(`"${name}" is a path; programs may be run only by their name`);
    const [program] = await findPrograms(name, this.path);
    if (!program) throw new Error(`there is no program named "${name}"`);
    if (this.isOpen) return program;

    const file = await ownFile(program);
    for (const rule of this.#deny) {
      const [denied, ...words] = rule;
      const isSame = basename(denied) === basename(name) || (file && (await this.#filesOf(denied)).includes(file));
      if (isSame && words.every((each) => hasArgument(args, each))) throw new Error(`${listed([rule])} is denied`);
    }
    if (!allowed && (launcherKind(name) || (file && launcherKind(file)))) {
      throw new Error(`"${name}" can run other programs, which would get round the deny list`);
    }
    const launching = launchingArgument(name, args.slice(allowed ? allowed.length - 1 : 0));
    if (launching) throw new Error(`"${launching}" lets "${name}" run other programs, so it is not allowed`);
    return program;
  }

  async #filesOf(name: string): Promise<string[]> {
    const files = await Promise.all((await findPrograms(name, [...this.path, "/usr/bin", "/bin"])).map(ownFile));
    return files.filter((file) => file !== undefined);
  }
}

/** Wherever it stands, and also as `--force=yes`, cut short to `--forc`, or with `-f` among other letters. */
function hasArgument(args: readonly string[], wanted: string): boolean {
  if (/^-[a-zA-Z]+$/.test(wanted)) {
    const letters = args.filter((arg) => /^-[^-]/.test(arg)).join("");
    return [...wanted].every((letter) => letters.includes(letter));
  }
  return args.some((arg) => {
    const [option = ""] = arg.split("=", 1);
    if (!/^--./.test(option)) return arg === wanted;
    return wanted.startsWith(option) && (!wanted.includes("=") || arg === option || arg === wanted);
  });
}

function listed(all: readonly Rule[]): string {
  return quoted(all.map((rule) => rule.join(" ")));
}
