import { asStored } from "../util/json.ts";
import { HIDDEN, Redactor } from "../util/redactor.ts";
import { BelayError } from "./errors.ts";
import type { Fact } from "./log.ts";
import { attachmentsOf, messagesOf } from "./message.ts";
import type { RunInput } from "./middleware.ts";
import { replaying } from "./replay.ts";

const values = new Set<string>();
let redactor: Redactor | undefined;

/**
 * The values that `ctx.secret` has given out. They belong to the process and not to a run, because a tool may keep one
 * in a client that it uses for later runs.
 */
export const secretsRead: ReadonlySet<string> = values;

/** The fields of each fact that hold what a user's code has made. */
const FROM_USER_CODE: Partial<Record<Fact["type"], string[]>> = {
  "tool.finished": ["text", "cause", "data", "effects"],
  "task.finished": ["updates"],
  "state.updated": ["update"],
  custom: ["data"],
  once: ["value"],
  setup: ["prompt"],
};

/** `ctx.secret`. An empty variable counts as unset. */
export function readSecret(env: Readonly<Record<string, string | undefined>>, name: string): string {
  const value = Object.hasOwn(env, name) ? env[name]?.trim() : undefined;
  // A replay sends no call, so it must also work where the secrets are not given, as in CI.
  if (!value && replaying.getStore()) return HIDDEN;
  if (!value) {
    const message = `the secret ${name} is not set; put it in the environment or in the project's .env`;
    throw new BelayError("invalid_config", message, { details: { reason: "missing_secret" } });
  }
  if (!values.has(value)) redactor = new Redactor([...values.add(value)], { onlyThese: true });
  return value;
}

/** A JSON value with `[hidden]` in place of each secret that has been read. Until one has, this costs nothing. */
export function hideSecrets<T>(value: T): T {
  return redactor ? redactor.json(value) : value;
}

/** A secret is hidden before it is stored, since whoever exports the thread later may not know its value. */
export function withoutSecrets(fact: Fact): Fact {
  if (!redactor) return fact;
  if (fact.type === "message" && fact.message.role !== "tool")
    return { ...fact, message: { ...fact.message, content: redactor.text(fact.message.content) } };
  if (fact.type === "interrupt") {
    // The call stays as it is, because what is approved is what will be sent.
    const { text, approval } = fact.interrupt;
    return { ...fact, interrupt: { ...fact.interrupt, ...hideSecrets({ text, approval }) } };
  }
  const fields = Object.entries(fact).filter(([key]) => FROM_USER_CODE[fact.type]?.includes(key));
  return { ...fact, ...Object.fromEntries(fields.map(([key, value]) => [key, hideSecrets(asStored(value))])) };
}

/** A log that someone pastes or attaches may quote a secret, too. */
export function inputWithoutSecrets(input: RunInput): RunInput {
  if (!redactor || messagesOf(input).length === 0) return input;
  const messages = messagesOf(input).map((message) => {
    const attachments = attachmentsOf(message).map((file) => ({ ...file, text: hideSecrets(file.text) }));
    return { ...message, content: hideSecrets(message.content), ...(attachments.length > 0 && { attachments }) };
  });
  return { ...input, messages };
}
