import { Cron } from "croner";
import type { ScheduleSettings } from "./trigger-settings.ts";

export type { Cron };

/** Works out a schedule's slots. With no function to call, it starts no timer. */
export function cronOf({ cron, timezone }: Pick<ScheduleSettings, "cron" | "timezone">): Cron {
  // The library would take text with a colon as one date, which would make the config invalid once it has passed.
  if (cron.includes(":")) throw new TypeError("a field cannot have a colon in it");
  return new Cron(cron, { timezone, mode: "5-or-6-parts" });
}
