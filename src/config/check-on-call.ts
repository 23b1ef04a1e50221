import type { Problem } from "../core/problem.ts";
import { TRIGGER_USER_PREFIX } from "../core/triggers.ts";
import { didYouMean } from "../util/suggest.ts";
import { SLACK_ID, type SlackSettings } from "./notifier-settings.ts";
import { ConfigError, errorAt, formatPath, type Locator, type Path } from "./problem.ts";
import type { BelayConfig } from "./settings.ts";
import { identitiesOf, nameOf } from "./slack-settings.ts";
import type { TriggerSettings } from "./trigger-settings.ts";

/** A path below a trigger or a notifier, and what is wrong there. */
type Fault = [Path, string];

/** Throws for what is wrong with the triggers and the notifiers, and cannot be seen from one key alone. */
export async function checkOnCall(config: BelayConfig, locate: Locator): Promise<void> {
  const problemsAt = (above: Path, faults: Fault[]): Problem[] =>
    faults.map(([below, message]) => {
      const path = [...above, ...below];
      return errorAt(locate(path), "invalid_value", `${formatPath(path)} ${message}`);
    });
  const problems = [
    ...Object.entries(config.triggers).flatMap(([name, settings]) =>
      problemsAt(["triggers", name], faultsOf(settings, config)),
    ),
    ...Object.entries(config.notifiers).flatMap(([name, settings]) =>
      settings.type === "slack" ? problemsAt(["notifiers", name, "users"], faultsOfUsers(settings, config)) : [],
    ),
  ];
  for (const [name, settings] of Object.entries(config.triggers)) {
    if (settings.type !== "schedule") continue;
    problems.push(...problemsAt(["triggers", name], (await import("./cron.ts")).faultsOfSchedule(settings)));
  }
  if (problems.length > 0) throw new ConfigError(problems);
}

function faultsOfUsers({ users, tenant }: SlackSettings, config: BelayConfig): Fault[] {
  return Object.entries(users).flatMap(([id, entry]): Fault[] => {
    const user = nameOf(entry);
    const fault = (message: string): Fault[] => [[[id], message]];
    if (!SLACK_ID.test(id)) return fault("must have a Slack member id as its key, as in U0123456789: ann");
    if (user.startsWith(TRIGGER_USER_PREFIX)) return fault(`names "${user}", but such names are kept for triggers`);
    const { length } = identitiesOf(entry, tenant, config);
    if (length === 1) return [];
    const found = length === 0 ? "no entry" : "entries with different roles";
    return fault(
      `names "${user}", who has ${found} for the tenant "${tenant}" in auth.apiKeys; write { user: ${user}, roles: [...] }`,
    );
  });
}

function faultsOf(settings: TriggerSettings, { notifiers }: BelayConfig): Fault[] {
  const faults = settings.notify.flatMap((name, index): Fault[] => {
    const notifier = Object.hasOwn(notifiers, name) ? notifiers[name] : undefined;
    const fault = (message: string): Fault[] => [[["notify", index], `names "${name}", ${message}`]];
    if (!notifier) return fault(`which is not under notifiers${didYouMean(name, Object.keys(notifiers))}`);
    if (settings.notify.indexOf(name) < index) return fault("which is already in the list");
    if (notifier.tenant === settings.tenant) return [];
    return fault(`a notifier of the tenant "${notifier.tenant}", but the trigger's tenant is "${settings.tenant}"`);
  });
  if (settings.type === "webhook" && settings.resolvedWhen && !settings.groupBy) {
    faults.push([["resolvedWhen"], "needs groupBy, which says whose recovery a request is"]);
  }
  return faults;
}
