import { useRef, useState } from "react";

export interface Action<Args extends unknown[]> {
  /** Does nothing while the call before is still at work. */
  run(...args: Args): void;
  isBusy: boolean;
  error: unknown;
}

/** Something that a button does, with what the page must show of it. */
export function useAction<Args extends unknown[]>(work: (...args: Args) => Promise<unknown>): Action<Args> {
  const [state, setState] = useState<{ isBusy: boolean; error?: unknown }>({ isBusy: false });
  const isAtWork = useRef(false);
  const settle = (error?: unknown): void => {
    isAtWork.current = false;
    setState({ isBusy: false, error });
  };
  return {
    isBusy: state.isBusy,
    error: state.error,
    run(...args) {
      if (isAtWork.current) return;
      isAtWork.current = true;
      setState({ isBusy: true });
      work(...args).then(() => settle(), settle);
    },
  };
}
