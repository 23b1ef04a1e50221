import { isObject, type JsonObject } from "../../util/json.ts";
import { encodeJson } from "../../util/json-text.ts";
import { quoted } from "../../util/text.ts";
import { launcherKind, launchingArgument } from "./launchers.ts";
import { parseScript, type Step, stepOf } from "./script.ts";

/** Not the `{{x}}`, `${x}` or `%{x}` of other programs. */
const SLOT = /(?<![{$%])\{([a-zA-Z_]\w*)\}/g;

/** A fixed command with `{name}` where arguments go. It is split into words before any value is known. */
export class Template {
  readonly names: readonly string[];
  readonly #steps: readonly Step[];

  /** With `properties` (those of a JSON Schema), only their names count as slots. Throws if a value could become code. */
  constructor(
    command: string | readonly string[],
    private readonly properties?: JsonObject,
  ) {
    this.#steps = typeof command === "string" ? parseScript(command) : [stepOf(command)];
    this.names = [...new Set(this.#steps.flatMap(({ argv }) => argv.flatMap((word) => this.#slotsIn(word))))];
    const unused = Object.keys(properties ?? {}).filter((name) => !this.names.includes(name));
    if (unused.length > 0) throw new Error(`it has no {slot} for the schema's ${quoted(unused)}`);
    for (const { argv } of this.#steps) this.#check(argv);
  }

  /** A word with a missing value is left out, and one with a list is repeated for each item. */
  fill(args: JsonObject): Step[] {
    return this.#steps.map((step) => ({
      ...step,
      argv: step.argv.flatMap((word, at) => {
        const filled = this.#fillWord(word, args);
        const isChosen = this.#slotsIn(word).every((name) => this.#isEnum(name));
        const mayBeOption = isChosen || word.startsWith("-") || step.argv.slice(0, at).includes("--");
        if (mayBeOption || !filled.some((each) => each.startsWith("-"))) return filled;
        throw new Error(`${quoted(this.#slotsIn(word))} cannot start with "-", which would make it an option`);
      }),
    }));
  }

  #fillWord(word: string, args: JsonObject): string[] {
    const values = this.#slotsIn(word).map((name) => args[name]);
    if (values.some((value) => value === undefined || value === null)) return [];
    const put = (valueFor: (name: string) => unknown): string =>
      word.replace(SLOT, (whole, name: string) => {
        const value = this.#isSlot(name) ? valueFor(name) : whole;
        return typeof value === "object" ? encodeJson(value) : String(value);
      });
    const [only, ...others] = values;
    return Array.isArray(only) && others.length === 0
      ? only.map((item) => put(() => item))
      : [put((name) => args[name])];
  }

  #check([program = "", ...args]: readonly string[]): void {
    const isOpen = (word: string): boolean => this.#slotsIn(word).length > 0;
    if (isOpen(program)) throw new Error("the program must be fixed");
    if (!args.some(isOpen)) return;
    const kind = launcherKind(program);
    if (kind === "wrapper" || launchingArgument(program, args)) {
      throw new Error(`"${program}" would run its arguments, so it cannot be given a {slot}`);
    }
    const isOptionValue = (word: string, at: number): boolean =>
      /^-[FWXo]$/.test(args[at - 1] ?? "") || (args[at - 1] === "-v" && word.includes("="));
    const script = args.findIndex((word, at) => !word.startsWith("-") && !isOptionValue(word, at));
    const isCode = (word: string, at: number): boolean =>
      script < 0 ||
      at <= script ||
      !/^(--?[\w-]+=)?\{\w+\}$/.test(word) ||
      /^(-\w*[ce]|--eval)$/.test(args[at - 1] ?? "");
    if (kind && args.some((word, at) => isOpen(word) && isCode(word, at))) {
      throw new Error(`"${program}" would read a {slot} as code; put each in a word of its own, after a fixed script`);
    }
  }

  #slotsIn(word: string): string[] {
    return Array.from(word.matchAll(SLOT), ([, name = ""]) => name).filter((name) => this.#isSlot(name));
  }

  #isSlot(name: string): boolean {
    return !this.properties || Object.hasOwn(this.properties, name);
  }

  #isEnum(name: string): boolean {
    const schema = this.properties?.[name];
    return isObject(schema) && Array.isArray(schema.enum);
  }
}
