import type { NewEntry } from "../core/log.ts";
import { usageFor, usageUntil } from "../core/spend.ts";
import type { RunRecord } from "./run-record.ts";

/**
 * Gives the entries that close the reservations of a run that is ending. `stopped` is what the models had written, and
 * is given if the run was cancelled. A call that a crash cut off keeps its whole reservation, since nobody saw its end.
 */
export function closeReservations(
  run: RunRecord,
  stopped: readonly { branch: string; text: string }[] | undefined,
): (NewEntry & { type: "model.finished" })[] {
  return Array.from(run.reservations.values(), (reservation) => {
    const { runId, branch, seq, estimate } = reservation;
    const text = stopped?.find((answer) => answer.branch === branch)?.text ?? "";
    const used = stopped && seq > run.lease ? usageUntil(reservation, text) : estimate;
    return { ...usageFor(reservation, used), failed: true, runId, branch };
  });
}
