import { inspect } from "node:util";
import { thrownAt } from "./config/locate-error.ts";
import type { Project } from "./config/project.ts";
import { messageOf } from "./core/errors.ts";
import { causesOf } from "./core/faults.ts";
import type { Logger } from "./core/logger.ts";
import { hideSecrets, secretsRead } from "./core/secrets.ts";
import { Redactor, secretsInEnv } from "./util/redactor.ts";

type Level = Exclude<keyof Logger, "child">;

/**
 * Keeps the secrets that code has read out of another logger. A line with an `err` also gets that error's causes, and as
 * `at` the file and line of the user's code that threw it.
 */
export class SafeLogger implements Logger {
  constructor(
    private readonly inner: Logger,
    private readonly project: Pick<Project, "dir" | "env">,
  ) {}

  debug(fields: object, message: string): void {
    this.#write("debug", fields, message);
  }

  info(fields: object, message: string): void {
    this.#write("info", fields, message);
  }

  warn(fields: object, message: string): void {
    this.#write("warn", fields, message);
  }

  error(fields: object, message: string): void {
    this.#write("error", fields, message);
  }

  child(fields: object): Logger {
    return new SafeLogger(this.inner.child(withoutSecrets(fields)), this.project);
  }

  #write(level: Level, given: object, message: string): void {
    // Experts are not type-checked, and as with pino may give only a text or only an error.
    const fields: { err?: unknown } = given instanceof Error ? { err: given } : given;
    if (fields?.err === undefined) {
      this.inner[level](withoutSecrets(fields), hideSecrets(message));
      return;
    }
    const { err, ...rest } = fields;
    const { dir, env } = this.project;
    // A library's error may quote any credential that it was given, however the code came by it.
    const redactor = new Redactor([...secretsRead, ...secretsInEnv(env)]);
    const logged = { ...withoutSecrets(rest), at: thrownAt(err, dir), err: withCauses(err, redactor) };
    this.inner[level](logged, redactor.text(message ?? messageOf(err)));
  }
}

function withoutSecrets(fields: object): object {
  if (secretsRead.size === 0) return fields;
  try {
    return hideSecrets(JSON.parse(JSON.stringify(fields)));
  } catch {
    // They have a cycle or a BigInt.
    return { fields: hideSecrets(inspect(fields)) };
  }
}

/** A copy whose message and stack include its causes. It lacks the other fields, where HTTP clients put the whole request. */
function withCauses(error: unknown, redactor: Redactor): Error {
  const chain = [error, ...causesOf(error)];
  const shown = (link: unknown): string =>
    typeof link === "string" ? link : inspect(link, { depth: 1, breakLength: Infinity, maxStringLength: null });
  const messages = chain.map((link) => (link instanceof Error ? messageOf(link) : shown(link)));
  const stacks = chain.map((link) => (link instanceof Error ? link.stack : shown(link)));
  return Object.assign(new Error(redactor.text(messages.join("; caused by: "))), {
    name: error instanceof Error ? error.name : `thrown ${typeof error}`,
    stack: redactor.text(stacks.join("\ncaused by: ")),
  });
}
