import { messageOf } from "../core/errors.ts";
import type { Problem } from "../core/problem.ts";
import { didYouMean } from "../util/suggest.ts";
import { cronOf } from "./cron.ts";
import { ConfigError, errorAt, formatPath, type Locator, type Path } from "./problem.ts";
import type { BelayConfig } from "./settings.ts";
import type { ScheduleSettings, TriggerSettings } from "./trigger-settings.ts";

/** A path below a trigger, and what is wrong there. */
type Fault = [Path, string];

/** Throws for what is wrong with the triggers, and cannot be seen from one key alone. */
export function checkTriggers(config: BelayConfig, locate: Locator): void {
  const problems = Object.entries(config.triggers).flatMap(([name, settings]) =>
    faultsOf(settings, config).map(([below, message]): Problem => {
      const path = ["triggers", name, ...below];
      return errorAt(locate(path), "invalid_value", `${formatPath(path)} ${message}`);
    }),
  );
  if (problems.length > 0) throw new ConfigError(problems);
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
  if (settings.type === "schedule") faults.push(...faultsOfSchedule(settings));
  if (settings.type === "webhook" && settings.resolvedWhen && !settings.groupBy) {
    faults.push([["resolvedWhen"], "needs groupBy, which says whose recovery a request is"]);
  }
  return faults;
}

function faultsOfSchedule(settings: ScheduleSettings): Fault[] {
  try {
    new Intl.DateTimeFormat("en", { timeZone: settings.timezone });
  } catch {
    return [
      [
        ["timezone"],
        `is not a time zone, such as Europe/Oslo${didYouMean(settings.timezone, Intl.supportedValuesOf("timeZone"))}`,
      ],
    ];
  }
  try {
    return cronOf(settings).nextRun() ? [] : [[["cron"], "names no time that will ever come"]];
  } catch (error) {
    return [[["cron"], `must have five fields, or six with seconds first: ${messageOf(error)}`]];
  }
}
