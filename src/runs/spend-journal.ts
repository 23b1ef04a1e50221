import type { SpendJournal } from "../core/spend.ts";
import { addUsage } from "../core/usage.ts";
import type { TaskContext } from "./task-context.ts";

const stops = new WeakMap<object, SpendJournal["stop"]>();

export function spendJournalOf(task: TaskContext): SpendJournal {
  const { execution } = task.frame;
  const { run } = execution;
  const stop = stops.get(execution) ?? {};
  stops.set(execution, stop);
  return {
    stop,
    reserve: (reservation, check) =>
      task.write(() => {
        check([...run.reservations.values()].reduce((sum, { estimate }) => addUsage(sum, estimate), run.usage));
        return [task.entryOf(reservation)];
      }),
    log(fact) {
      execution.logLater(task.entryOf(fact));
      return execution.flush();
    },
  };
}
