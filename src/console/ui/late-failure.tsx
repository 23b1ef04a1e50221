import type { ReactNode } from "react";
import { hasCode, messageOf } from "../api/client.ts";
import { tabState, useTabState } from "../api/tab-state.ts";
import { sentence } from "./format.ts";
import { Notice } from "./parts.tsx";

const lateFailure = tabState<{ address: string; reason: string } | undefined>("late failure", undefined);

/** Records that an action failed after the person had left its page, which is at `address`. */
export function reportLateFailure(address: string, error: unknown): void {
  const doubt = hasCode(error, "unreachable") ? " The request may or may not have arrived." : "";
  lateFailure.set({ address: address || "#/", reason: sentence(messageOf(error)) + doubt });
}

/** Shows that failure on whatever page the person is on now. */
export function LateFailure(): ReactNode {
  const [failure, setFailure] = useTabState(lateFailure);
  if (!failure) return null;
  const dismiss = (): void => setFailure(undefined);
  return (
    <div className="banner">
      <Notice tone="bad" title="A request from the page that you left has failed" onDismiss={dismiss}>
        {failure.reason}{" "}
        <a href={failure.address} onClick={dismiss}>
          Go back to it
        </a>
      </Notice>
    </div>
  );
}
