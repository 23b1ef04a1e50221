import type { Problem } from "../core/problem.ts";
import type { Path } from "./problem.ts";

/** Something that is valid, but that probably does not say what was meant. */
export interface ParseWarning {
  code: Problem["code"];
  message: string;
  offset: number;
}

/** What the parser of a format gives: the value and a way to find its parts, or else the first syntax error. */
export type Parsed =
  | { value: unknown; warnings?: ParseWarning[]; find(path: Path): { offset: number; spelling?: string } | undefined }
  | { fault: string; offset: number };
