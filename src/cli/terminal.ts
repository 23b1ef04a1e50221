import { inspect, styleText } from "node:util";
import { formatProblem } from "../config/problem.ts";
import { BelayError } from "../core/errors.ts";
import type { Problem } from "../core/problem.ts";
import { encodeJson } from "../util/json-text.ts";
import { abridge } from "../util/text.ts";

type Style = "bold" | "dim" | "red" | "green" | "yellow" | "cyan";

/** A piece of output. Colour comes only from a style, never from the text. */
export type Part = string | readonly [Style, string];

/** Control characters but tab and new line, and those that reorder text. */
const UNPRINTABLE = /[^\P{Cc}\t\n]|\p{Bidi_Control}/gu;

/**
 * `text` with nothing that a terminal would act on. It goes a character at a time, so that a sequence split over two
 * pieces of a stream is harmless too, and writes JSON's escapes, so that JSON keeps its meaning.
 */
function printable(text: string): string {
  return text.replace(UNPRINTABLE, (found) =>
    found === "\r" ? "" : `\\u${found.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
}

export function oneLine(text: string, length = Infinity): string {
  return abridge(text.trim().replace(/\s+/g, " "), length);
}

export function counted(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? "" : "s"}`;
}

/** One of the two standard streams. Everything that a command prints goes through one of these. */
export class Output {
  constructor(private readonly stream: NodeJS.WriteStream) {}

  get isTerminal(): boolean {
    return this.stream.isTTY === true;
  }

  paint(...parts: Part[]): string {
    const inColour = this.isTerminal && !process.env.NO_COLOR && process.env.TERM !== "dumb";
    const painted = ([style, text]: Exclude<Part, string>): string =>
      inColour ? styleText(style, printable(text), { validateStream: false }) : printable(text);
    return parts.map((part) => (typeof part === "string" ? printable(part) : painted(part))).join("");
  }

  write(...parts: Part[]): void {
    this.stream.write(this.paint(...parts));
  }

  line(...parts: Part[]): void {
    this.write(...parts, "\n");
  }

  json(value: unknown): void {
    this.line(encodeJson(value, 2));
  }

  /** Aligned columns, with a line for each row. */
  table(rows: Part[][]): void {
    const textOf = (part: Part = ""): string => printable(oneLine(typeof part === "string" ? part : part[1]));
    const widths = rows[0]?.map((_cell, column) => Math.max(...rows.map((row) => textOf(row[column]).length))) ?? [];
    for (const row of rows) {
      const last = row.findLastIndex((cell) => textOf(cell));
      const cells = row.slice(0, last + 1).map((cell, column): Part => {
        const text = textOf(cell).padEnd(column < last ? (widths[column] ?? 0) + 2 : 0);
        return typeof cell === "string" ? text : [cell[0], text];
      });
      this.line(...cells);
    }
  }
}

/** For a command's result. */
export const out: Output = new Output(process.stdout);
/** For what goes on around it: progress, questions and errors. */
export const aside: Output = new Output(process.stderr);

/** A stack trace is shown only for what is a fault in Belay or in an expert's code. */
export function printError(error: unknown): void {
  const isForeseen = error instanceof BelayError || (error instanceof Error && "syscall" in error);
  aside.line(["red", "belay: "], isForeseen ? error.message : inspect(error));
}

/** Names the project's broken files, since what the user asks for may be in one of them. */
export function printErrors(problems: readonly Problem[]): void {
  for (const problem of problems)
    if (problem.severity === "error") aside.line(["red", "Error: "], formatProblem(problem));
}
