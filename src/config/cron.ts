import { Cron } from "croner";
import { messageOf } from "../core/errors.ts";
import { didYouMean } from "../util/suggest.ts";
import type { Path } from "./problem.ts";
import type { ScheduleSettings } from "./trigger-settings.ts";

export type { Cron };

/** Works out a schedule's slots. With no function to call, it starts no timer. */
export function cronOf({ cron, timezone }: Pick<ScheduleSettings, "cron" | "timezone">): Cron {
  // The library would take text with a colon as one date, which would make the config invalid once it has passed.
  if (cron.includes(":")) throw new TypeError("a field cannot have a colon in it");
  return new Cron(cron, { timezone, mode: "5-or-6-parts" });
}

/** Gives each key of the schedule that is wrong, and what is wrong with it. */
export function faultsOfSchedule(settings: ScheduleSettings): [Path, string][] {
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
