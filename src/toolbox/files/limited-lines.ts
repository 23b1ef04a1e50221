import { abridge } from "../../util/text.ts";

/** Less than a model is shown of one result, so that the note at the end reaches it. */
const MAX_CHARS = 25_000;

/** The lines of a result, up to a count and a size. */
export class LimitedLines {
  readonly lines: string[] = [];
  #room = MAX_CHARS;

  constructor(private readonly maxLines: number) {}

  /** Says whether there was room. The first line always has some. */
  add(line: string): boolean {
    if (this.lines.length > 0 && (this.lines.length >= this.maxLines || line.length > this.#room)) return false;
    this.lines.push(line.length > MAX_CHARS ? `${abridge(line, MAX_CHARS)} [The rest of this line is cut.]` : line);
    this.#room -= line.length + 1;
    return true;
  }

  /** The lines, or `ifEmpty`, and then each note in brackets. */
  text(ifEmpty: string, notes: Iterable<string> = []): string {
    return [...(this.lines.length > 0 ? this.lines : [ifEmpty]), ...Array.from(notes, (note) => `[${note}]`)].join(
      "\n",
    );
  }
}
