import type { ReactNode } from "react";
import { type ThreadInterrupt, useMe } from "../api/resources.ts";
import { tabState, useTabState } from "../api/tab-state.ts";
import { type Action, ActionButton } from "../ui/action.tsx";
import { Payload } from "../ui/code.tsx";
import { Badge, Notice } from "../ui/parts.tsx";

/** The call that is to be approved. Outside its thread, it also has what led to the call. */
export function ProposedCall({
  interrupt,
  isInThread,
}: {
  interrupt: ThreadInterrupt;
  isInThread: boolean;
}): ReactNode {
  const { toolCall, approval, user } = interrupt;
  if (!toolCall) return null;
  const background = [
    ["What the tool does", approval?.description],
    [`What ${user} asked`, !isInThread && approval?.request],
    ["What the expert said", !isInThread && approval?.explanation],
  ].filter(([, words]) => words);
  return (
    <>
      <p>
        Run <code>{toolCall.name}</code>
        {toolCall.server && ` on the server “${toolCall.server}”`}?
      </p>
      <Payload title="Arguments" value={toolCall.arguments} />
      {background.length > 0 && (
        <dl className="background">
          {background.map(([term, words]) => (
            <div key={String(term)}>
              <dt>{term}</dt>
              <dd className="verbatim">{words}</dd>
            </div>
          ))}
        </dl>
      )}
      {approval?.repeatsUnknown && (
        <Notice tone="warn" title="This may already have taken effect">
          The outcome of an earlier call with the same arguments is unknown. Approving sends it again.
        </Notice>
      )}
    </>
  );
}

/** How far an approval has come that needs several people. */
export function Progress({ interrupt: { approval, approvedBy } }: { interrupt: ThreadInterrupt }): ReactNode {
  if (!approvedBy) return null;
  return (
    <p className="labels" role="status">
      <Badge tone="warn">{`${approvedBy.length} of ${approval?.approvers} approvals`}</Badge>
      {approvedBy.length > 0 && `Approved by ${approvedBy.join(", ")}.`}
    </p>
  );
}

/** This is not a form, so that Enter in the reason's box approves nothing. */
export function Decision({
  interrupt,
  send,
}: {
  interrupt: ThreadInterrupt;
  send: Action<[answer: unknown]>;
}): ReactNode {
  const { id, approval, approvedBy, user: starter } = interrupt;
  const me = useMe().data?.user ?? "";
  const [reason, setReason] = useTabState(tabState(`reason.${id}`, ""));
  const decide = (approved: boolean): void => send.run({ approved, reason: reason.trim() || undefined });
  const whyNot = approvedBy?.includes(me)
    ? "You have approved this, and it waits for someone else."
    : approval?.selfApproval === false && starter === me && "You asked for this, so others must approve it.";
  return (
    <>
      <Progress interrupt={interrupt} />
      {whyNot && <p className="muted">{whyNot} You can still deny it.</p>}
      <div className="buttons">
        <input
          type="text"
          aria-label="Reason"
          placeholder="Reason (optional)"
          value={reason}
          onChange={(event) => setReason(event.target.value)}
        />
        <ActionButton isBusy={send.isBusy} onClick={() => decide(false)}>
          Deny
        </ActionButton>
        {!whyNot && (
          <ActionButton className="primary" isBusy={send.isBusy} onClick={() => decide(true)}>
            Approve
          </ActionButton>
        )}
      </div>
    </>
  );
}
