import type { z } from "zod";
import { errorFrom, formatPath, type Locator, type Path, problemAt } from "../config/problem.ts";
import { validate } from "../config/validate.ts";
import { type BelayError, hasCode, messageOf } from "../core/errors.ts";
import { didYouMean } from "../util/suggest.ts";
import { quoted } from "../util/text.ts";

/** A tool or a pattern as a YAML expert names it: `name`, or `name: settings`. Its errors start with the file and line. */
export class Choice {
  readonly name: string;
  readonly value: unknown;

  constructor(
    written: string | Record<string, unknown>,
    private readonly path: Path,
    private readonly locate: Locator,
  ) {
    [this.name, this.value] = typeof written === "string" ? [written, undefined] : (Object.entries(written)[0] ?? [""]);
  }

  /** Its settings. If they have a `mainKey`, one word can stand for them. */
  read<S extends z.ZodType>(schema: S, mainKey?: string): z.output<S> {
    const path = [...this.path, this.name];
    if (mainKey && /^(string|number)$/.test(typeof this.value)) {
      return validate(schema, { [mainKey]: this.value }, { locate: () => this.locate(path), path });
    }
    return validate(schema, this.value ?? {}, { locate: this.locate, path });
  }

  /** What its entry in `catalogue` makes of it. */
  async make<T>(catalogue: Record<string, (choice: Choice) => T | Promise<T>>): Promise<T> {
    const known = Object.keys(catalogue);
    const name = known.find((each) => each === this.name.trim());
    const maker = name && catalogue[name];
    if (!maker)
      throw this.error(`"${this.name}" is not known${didYouMean(this.name, known) || `; there are ${quoted(known)}`}`);
    try {
      return await maker(this);
    } catch (error) {
      throw hasCode(error, "invalid_expert") && error.details.file ? error : this.error(messageOf(error));
    }
  }

  error(message: string): BelayError {
    const place = this.locate([...this.path, this.name]);
    return errorFrom("invalid_expert", [problemAt(place, `${formatPath(this.path)}: ${message}`)]);
  }
}
