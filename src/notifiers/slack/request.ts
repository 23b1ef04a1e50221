import type { SlackSettings } from "../../config/notifier-settings.ts";
import type { BelayConfig } from "../../config/settings.ts";
import { identitiesOf } from "../../config/slack-settings.ts";
import { BelayError } from "../../core/errors.ts";
import type { Caller } from "../../host/access.ts";

/** A notifier that takes buttons and mentions. */
export type Listening = SlackSettings & { name: string };

/** What a person in Slack asks of Belay. */
export interface UserRequest {
  /** Their Slack id. */
  user: string;
  /** A notifier of the channel, and the Slack thread if any, in which to answer them privately. */
  notifier: Listening;
  threadTs?: string;
  /** Resolves once the effect is stored, with anything that the person should be told. */
  perform(): Promise<string | undefined>;
}

/** Who a Slack id is for this notifier. Anyone who is not listed is refused. */
export function callerOf(slackId: string, { name, users, tenant }: Listening, config: BelayConfig): Caller {
  const entry = Object.hasOwn(users, slackId) ? users[slackId] : undefined;
  const [caller] = entry === undefined ? [] : identitiesOf(entry, tenant, config);
  if (caller) return caller;
  throw new BelayError("forbidden", `your Slack id, ${slackId}, is not under notifiers.${name}.users in its settings`);
}
