import { z } from "zod";
import type { Tool } from "../core/tool.ts";
import { defineTool, toolResult } from "../tools/define-tool.ts";
import { quoted } from "../util/text.ts";

const TOKEN = /(?:\d+(?:_\d+)*\.?\d*|\.\d+)(?:e[+-]?\d+)?|[a-z]\w*|\*\*|, ?|\S/g;
const NO_SEPARATORS = "write numbers without separators, and with a point for decimals";
const SPELLINGS: Record<string, string> = { "**": "^", "×": "*", "÷": "/", "−": "-", π: "pi" };

const CONSTANTS = new Map(Object.entries({ pi: Math.PI, e: Math.E }));

type Definition = [least: number, most: number, apply: (...args: number[]) => number];

const sum = (...args: number[]): number => args.reduce((total, each) => total + each, 0);
const ofOne = "abs acos asin atan cbrt cos exp log10 log2 sin sqrt tan";

const FUNCTIONS = new Map<string, Definition>([
  ...ofOne.split(" ").map((name): [string, Definition] => [name, [1, 1, Reflect.get(Math, name)]]),
  ["ceil", [1, 1, (x) => Math.ceil(asMeant(x))]],
  ["floor", [1, 1, (x) => Math.floor(asMeant(x))]],
  ["trunc", [1, 1, (x) => Math.trunc(asMeant(x))]],
  ["ln", [1, 1, Math.log]],
  ["log", [1, 2, (x, base = Math.E) => Math.log(x) / Math.log(base)]],
  ["pow", [2, 2, Math.pow]],
  // Halves go away from zero, and 1.005 is taken as written, not as its binary neighbour.
  ["round", [1, 2, (x, places = 0) => (Math.sign(x) * Math.round(asMeant(Math.abs(x) * 10 ** places))) / 10 ** places]],
  ["min", [1, Infinity, Math.min]],
  ["max", [1, Infinity, Math.max]],
  ["sum", [1, Infinity, sum]],
  ["mean", [1, Infinity, (...args) => sum(...args) / args.length]],
]);

/** `calculator`: arithmetic, read by a parser of its own. Nothing is ever run as code. */
export function calculatorTool(): Tool {
  return defineTool({
    name: "calculator",
    description: `Calculates an arithmetic expression with + - * / % (remainder) ^, brackets, pi, e and the functions ${[...FUNCTIONS.keys()].join(", ")}.`,
    schema: z.object({ expression: z.string().min(1).max(2000).describe("Such as (1200 - 950) / 1200 * 100.") }),
    readOnly: true,
    run({ expression }) {
      const value = tidy(new Calculation(expression).result());
      const note = Math.abs(value) > Number.MAX_SAFE_INTEGER ? " (rounded to 15 digits)" : "";
      return toolResult({ text: `${value}${note}`, data: { value } });
    },
  });
}

/** Without the noise of binary fractions: 0.1 + 0.2 is 0.3. */
function tidy(value: number): number {
  return Number.isSafeInteger(value) ? value + 0 : Number(value.toPrecision(15));
}

/** For steps where that noise would tip the result: 1.1 * 100 is not above 110. Larger numbers have no digit to spare. */
function asMeant(value: number): number {
  return Math.abs(value) < 1e14 ? tidy(value) : value;
}

function remainder(value: number, divisor: number): number {
  const isExact = Number.isInteger(value) && Number.isInteger(divisor);
  const times = asMeant(value / divisor);
  return !isExact && Number.isInteger(times) && Math.abs(times) < 1e14 ? 0 : value % divisor;
}

/** Each method reads one level of precedence, from the loosest to the tightest. */
class Calculation {
  readonly #tokens: string[];

  constructor(expression: string) {
    this.#tokens = (expression.toLowerCase().replace(/\s/g, " ").match(TOKEN) ?? []).map((token) =>
      Object.hasOwn(SPELLINGS, token) ? String(SPELLINGS[token]) : token,
    );
  }

  result(): number {
    const value = this.#sum();
    if (this.#tokens.length > 0) throw this.#unexpected("an operator");
    return value;
  }

  #sum(): number {
    let value = this.#product();
    for (let sign = this.#take("+", "-"); sign; sign = this.#take("+", "-")) {
      value = finite(sign === "+" ? value + this.#product() : value - this.#product());
    }
    return value;
  }

  #product(): number {
    let value = this.#signed();
    for (let sign = this.#take("*", "/", "%"); sign; sign = this.#take("*", "/", "%")) {
      const right = this.#signed();
      if (sign !== "*" && right === 0) throw new Error("it divides by zero");
      value = finite(sign === "*" ? value * right : sign === "/" ? value / right : remainder(value, right));
    }
    return value;
  }

  #signed(): number {
    const sign = this.#take("+", "-");
    if (sign) return sign === "-" ? -this.#signed() : this.#signed();
    const base = this.#atom();
    return this.#take("^") ? finite(base ** this.#signed()) : base;
  }

  #atom(): number {
    if (this.#take("(")) return this.#closed(this.#sum());
    const [token = ""] = this.#tokens;
    if (!/^(\.?\d|[a-z])/.test(token)) throw this.#unexpected("a number");
    this.#tokens.shift();
    if (!/^[a-z]/.test(token)) return finite(Number(token.replaceAll("_", "")));
    return CONSTANTS.get(token) ?? this.#call(token);
  }

  #call(name: string): number {
    const [least, most, apply] = FUNCTIONS.get(name) ?? [0, 0];
    if (!apply)
      throw new Error(`"${name}" is unknown; the names are ${quoted([...CONSTANTS.keys(), ...FUNCTIONS.keys()])}`);
    if (!this.#take("(")) throw this.#unexpected(`"(" after ${name}`);
    const args = this.#arguments(least === most ? least : undefined);
    if (args.length < least || args.length > most) throw new Error(`${name} cannot take ${args.length} argument(s)`);
    return this.#closed(finite(apply(...args)));
  }

  /** Refuses a comma that may lie inside a number: as in 1,500, or as in 1,5 where other commas have a space. */
  #arguments(fixedCount: number | undefined): number[] {
    const args: number[] = [];
    const commas = new Set<"spaced" | "between digits" | "thousands">();
    for (;;) {
      const ahead = [...this.#tokens];
      args.push(this.#sum());
      const before = ahead[ahead.length - this.#tokens.length - 1] ?? "";
      const comma = this.#take(",", ", ");
      if (!comma) break;
      const joined = `${before}${comma}${this.#tokens[0]}`;
      if (comma === ", ") commas.add("spaced");
      else if (/^\d{1,3},\d{3}(\.\d*)?$/.test(joined)) commas.add("thousands");
      else if (/^[\d.]+,\d/.test(joined)) commas.add("between digits");
    }
    const isDoubtful = commas.has("thousands") || (commas.has("between digits") && commas.has("spaced"));
    // The count leaves pow(2,100) only one reading.
    if (isDoubtful && args.length !== fixedCount) {
      throw new Error(
        `a comma may be part of a number; ${NO_SEPARATORS}, and put a space after each comma between arguments`,
      );
    }
    return args;
  }

  #closed(value: number): number {
    if (!this.#take(")")) throw this.#unexpected('")"');
    return value;
  }

  #take(...wanted: string[]): string | undefined {
    return wanted.includes(this.#tokens[0] ?? "") ? this.#tokens.shift() : undefined;
  }

  #unexpected(wanted: string): Error {
    const found = this.#tokens[0]?.trim();
    const hint = found === "," ? `; ${NO_SEPARATORS}` : "";
    return new Error(`expected ${wanted}, but found ${found ? `"${found}"` : "the end"}${hint}`);
  }
}

function finite(value: number): number {
  if (Number.isFinite(value)) return value;
  throw new Error(Number.isNaN(value) ? "the result is not a real number" : "the result is infinite, or too large");
}
