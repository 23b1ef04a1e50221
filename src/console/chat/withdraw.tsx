import { type ReactNode, useEffect } from "react";
import { client } from "../api/client.ts";
import { refreshAll, useMe } from "../api/resources.ts";
import { type TabState, tabState, useTabState } from "../api/tab-state.ts";
import { ActionButton, Feedback, useAction } from "../ui/action.tsx";
import { Notice } from "../ui/parts.tsx";
import { addToDraft } from "./draft.ts";
import type { Thread, ThreadRun } from "./use-thread.ts";

/**
 * The messages that this tab has asked to withdraw. The thread then shows what became of each, so that the page is
 * right even if the reply to the request is lost.
 */
const withdrawalsOf = (threadId: string): TabState<{ runId: string; text: string }[]> =>
  tabState(`withdrawals.${threadId}`, []);

export async function cancelRun(threadId: string, runId: string): Promise<void> {
  await client.threads.cancel(threadId, { runId });
  await refreshAll();
}

/** Puts the text of each withdrawn message back in the box, once its run has left the thread. */
export function useWithdrawnText({ id, runs }: Thread): void {
  useEffect(() => {
    const withdrawals = withdrawalsOf(id);
    const gone = withdrawals.get().filter(({ runId }) => !runs.some((run) => run.id === runId));
    if (gone.length === 0) return;
    for (const { text } of gone.toReversed()) addToDraft(id, text);
    withdrawals.set(withdrawals.get().filter((withdrawal) => !gone.includes(withdrawal)));
  }, [id, runs]);
}

export function Withdraw({ threadId, run }: { threadId: string; run: ThreadRun }): ReactNode {
  const me = useMe().data;
  const withdraw = useAction(async () => {
    const withdrawals = withdrawalsOf(threadId);
    const others = withdrawals.get().filter(({ runId }) => runId !== run.id);
    // A colleague's text does not belong in this person's box.
    withdrawals.set([...others, { runId: run.id, text: (run.user === me?.user && run.waiting) || "" }]);
    await cancelRun(threadId, run.id);
  });
  return (
    <>
      <p className="queued muted">
        Queued
        <ActionButton className="small" isBusy={withdraw.isBusy} onClick={withdraw.run}>
          Withdraw
        </ActionButton>
      </p>
      <Feedback on={withdraw} failure="The message was not withdrawn" />
    </>
  );
}

/** Warns that a run which this tab asked to withdraw had already begun. */
export function LateWithdrawal({ threadId, runId }: { threadId: string; runId: string }): ReactNode {
  const [withdrawals] = useTabState(withdrawalsOf(threadId));
  if (!withdrawals.some((withdrawal) => withdrawal.runId === runId)) return null;
  return (
    <Notice tone="warn" title="Too late to withdraw">
      This run had already begun. What it did is shown above.
    </Notice>
  );
}
