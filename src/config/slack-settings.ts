import { type Identity, LOCAL_IDENTITY } from "../core/context.ts";
import type { SlackSettings } from "./notifier-settings.ts";
import type { BelayConfig } from "./settings.ts";

// What a Slack notifier's settings leave to the rest of the config.

type UserEntry = SlackSettings["users"][string];

export function nameOf(entry: UserEntry): string {
  return typeof entry === "string" ? entry : entry.user;
}

/** Each identity that an entry under `users` could mean. In a valid config there is exactly one. */
export function identitiesOf(entry: UserEntry, tenant: string, { auth, localRoles }: BelayConfig): Identity[] {
  const user = nameOf(entry);
  if (typeof entry !== "string" && entry.roles) return [{ tenant, user, roles: entry.roles }];
  if (!auth) return [{ tenant, user, roles: [...LOCAL_IDENTITY.roles, ...localRoles] }];
  const keys = auth.apiKeys.filter((key) => key.tenant === tenant && key.user === user);
  const distinct = new Map(keys.map(({ roles = [] }) => [JSON.stringify([...new Set(roles)].sort()), roles]));
  return [...distinct.values()].map((roles) => ({ tenant, user, roles }));
}

/** The expert that answers a mention which begins a thread. */
export function expertOf(notifier: string, { expert }: SlackSettings, { triggers }: BelayConfig): string {
  return expert ?? Object.values(triggers).find(({ notify }) => notify.includes(notifier))?.expert ?? "sentinel";
}
