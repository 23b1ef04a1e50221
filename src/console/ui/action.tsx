import { type ComponentProps, type ReactNode, useRef, useState } from "react";
import { hasCode, messageOf } from "../api/client.ts";
import { sentence } from "./format.ts";
import { Icon } from "./icon.tsx";
import { reportLeftBehind } from "./left-behind.tsx";
import { Notice } from "./parts.tsx";
import { useIsMounted } from "./use-is-mounted.ts";

/** After this long, the person is told that the page is still waiting. */
const SLOW_MS = 1500;

interface ActionState {
  isBusy: boolean;
  isSlow?: boolean;
  error?: unknown;
}

export interface Action<Args extends unknown[]> extends ActionState {
  /** Does nothing while the call before is still at work. */
  run(...args: Args): void;
}

/**
 * Something that a button does, with what the page must show of it. `subject` names what it acts on, if that can
 * change: the state of an action on one subject is never shown for the next.
 */
export function useAction<Args extends unknown[]>(
  work: (...args: Args) => Promise<unknown>,
  subject?: string,
): Action<Args> {
  const [states, setStates] = useState<ReadonlyMap<string | undefined, ActionState>>(new Map());
  const atWork = useRef(new Set<string | undefined>());
  const isMounted = useIsMounted();
  const show = (state: ActionState): void => setStates((others) => new Map(others).set(subject, state));
  return {
    ...(states.get(subject) ?? { isBusy: false }),
    run(...args) {
      if (atWork.current.has(subject)) return;
      atWork.current.add(subject);
      show({ isBusy: true });
      const address = location.hash;
      const timer = setTimeout(() => show({ isBusy: true, isSlow: true }), SLOW_MS);
      const settle = (error?: unknown): void => {
        clearTimeout(timer);
        atWork.current.delete(subject);
        show({ isBusy: false, error });
        if (error && !isMounted() && location.hash !== address) reportLeftBehind(address, error);
      };
      work(...args).then(() => settle(), settle);
    },
  };
}

/**
 * A button whose effect cannot be undone, so the click guard watches it wherever the pointer is. It is never
 * `disabled`, since that would take the focus from it.
 */
export function ActionButton({ isBusy, ...props }: ComponentProps<"button"> & { isBusy?: boolean }): ReactNode {
  return <button type="button" data-action aria-busy={isBusy} {...props} />;
}

/** Says that an action is slow, or why it failed. It goes beside the action's button. `failure` is what did not happen. */
export function Feedback({ on: { isSlow, error }, failure }: { on: ActionState; failure: string }): ReactNode {
  if (isSlow) {
    return (
      <p className="working muted" role="status">
        <Icon name="spinner" /> Still waiting for Belay to answer…
      </p>
    );
  }
  if (!error) return null;
  if (hasCode(error, "unreachable")) {
    return (
      <Notice tone="bad" title={error.message} isFeedback>
        The request may or may not have arrived. It is safe to try again.
      </Notice>
    );
  }
  return (
    <Notice tone="bad" title={failure} isFeedback>
      {sentence(messageOf(error))}
    </Notice>
  );
}
