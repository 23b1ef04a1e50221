import type { ReactNode } from "react";
import { hasCode, messageOf } from "../api/client.ts";
import { kept, useKept } from "../api/kept.ts";
import { sentence } from "./format.ts";
import { Notice } from "./parts.tsx";

const leftBehind = kept<{ address: string; reason: string } | undefined>("failure left behind", undefined);

/** For an action that failed after the person had left its page, which is at `address`. */
export function reportLeftBehind(address: string, error: unknown): void {
  const doubt = hasCode(error, "unreachable") ? " The request may or may not have arrived." : "";
  leftBehind.set({ address: address || "#/", reason: sentence(messageOf(error)) + doubt });
}

/** Shows that failure on whatever page the person is on now. */
export function LeftBehind(): ReactNode {
  const [failure, setFailure] = useKept(leftBehind);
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
