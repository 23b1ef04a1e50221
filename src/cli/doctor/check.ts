/** One line of the doctor's report. Only `fail` makes its exit status non-zero. */
export interface Check {
  status: "ok" | "note" | "fail";
  subject: string;
  detail: string;
  /** What to do about it. */
  fix?: string;
}

export function failed(subject: string, detail: string, fix: string): Check {
  return { status: "fail", subject, detail, fix };
}

export function note(subject: string, detail: string, fix?: string): Check {
  return { status: "note", subject, detail, fix };
}

export function passed(subject: string, detail: string): Check {
  return { status: "ok", subject, detail };
}
