import { cronOf } from "../../config/cron.ts";
import type { ScheduleSettings } from "../../config/trigger-settings.ts";

/** A schedule's next slots. `local` is a slot's time in the schedule's own zone, such as `Mon 2026-03-30 08:00:00 Europe/Oslo`. */
export function nextSlots(schedule: ScheduleSettings, count: number): { at: string; local: string }[] {
  const { timezone: timeZone } = schedule;
  return cronOf(schedule)
    .nextRuns(count)
    .map((slot) => {
      const day = slot.toLocaleString("en", { timeZone, weekday: "short" });
      return { at: slot.toISOString(), local: `${day} ${slot.toLocaleString("sv-SE", { timeZone })} ${timeZone}` };
    });
}
