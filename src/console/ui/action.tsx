import { type ComponentProps, type ReactNode, useRef, useState } from "react";
import { hasCode, messageOf } from "../api/client.ts";
import { sentence } from "./format.ts";
import { Icon, type IconName } from "./icon.tsx";
import { reportLateFailure } from "./late-failure.tsx";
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
  /** Does nothing while an earlier call is still running. */
  run(...args: Args): void;
}

/**
 * Runs a request for a button, and tracks whether it is busy, slow or failed. Give a `subject`, such as a run's id, if
 * the button's target can change. A failure to stop one run is then never shown for the next.
 */
export function useAction<Args extends unknown[]>(
  work: (...args: Args) => Promise<unknown>,
  subject?: string,
): Action<Args> {
  const [states, setStates] = useState<ReadonlyMap<string | undefined, ActionState>>(new Map());
  const running = useRef(new Set<string | undefined>());
  const isMounted = useIsMounted();
  const show = (state: ActionState): void => setStates((others) => new Map(others).set(subject, state));
  return {
    ...(states.get(subject) ?? { isBusy: false }),
    run(...args) {
      if (running.current.has(subject)) return;
      running.current.add(subject);
      show({ isBusy: true });
      const address = location.hash;
      const timer = setTimeout(() => show({ isBusy: true, isSlow: true }), SLOW_MS);
      const settle = (error?: unknown): void => {
        clearTimeout(timer);
        running.current.delete(subject);
        show({ isBusy: false, error });
        if (error && !isMounted() && location.hash !== address) reportLateFailure(address, error);
      };
      work(...args).then(() => settle(), settle);
    },
  };
}

type ActionButtonProps = ComponentProps<"button"> & { isBusy?: boolean; icon?: IconName };

/**
 * A button whose effect cannot be undone, so the click guard watches it wherever the pointer is. It is never
 * `disabled`, since that would take the focus from it.
 */
export function ActionButton({ isBusy, icon, children, ...props }: ActionButtonProps): ReactNode {
  return (
    <button type="button" data-action aria-busy={isBusy} {...props}>
      {icon && <Icon name={isBusy ? "spinner" : icon} />} {children}
    </button>
  );
}

/** Says that an action is slow, or why it failed under the title `failure`. Put it beside the action's button. */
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
