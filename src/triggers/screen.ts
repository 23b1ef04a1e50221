import type { TriggerSettings } from "../config/trigger-settings.ts";
import type { Identity } from "../core/context.ts";
import { BelayError } from "../core/errors.ts";
import { TRIGGER_USER_PREFIX, type TriggerKey } from "../core/triggers.ts";
import type { Host } from "../host/host.ts";
import { screenNote } from "../host/notes.ts";

/** Whether the sender would meet this error again. Middleware may refuse a text with any code. */
export const isFinal = (error: unknown): error is BelayError =>
  error instanceof BelayError && !["store_unavailable", "shutting_down", "trigger_conflict"].includes(error.code);

export function callerOf({ tenant, trigger, roles }: TriggerKey & TriggerSettings): Identity {
  return { tenant, user: TRIGGER_USER_PREFIX + trigger, roles };
}

/** Whatever a sender wrote passes the expert's `input` middleware before it is stored, so that it can be redacted. */
export class Screen {
  /** `threadId` is empty for text that goes in no thread. */
  constructor(
    private readonly host: Host,
    private readonly trigger: TriggerKey & TriggerSettings,
    private readonly threadId = "",
  ) {}

  text(text: string): Promise<string> {
    const { host, trigger, threadId: id } = this;
    return screenNote(text, callerOf(trigger), { id, expert: trigger.expert }, host);
  }

  textOr(text: string, ifRefused: string): Promise<string> {
    return this.text(text).catch((error: unknown) => (isFinal(error) ? ifRefused : Promise.reject(error)));
  }
}
