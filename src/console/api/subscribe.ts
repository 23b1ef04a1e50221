/** Makes the `subscribe` function that `useSyncExternalStore` needs, for one type of event. */
export function subscribeTo(target: EventTarget, type: string): (listener: () => void) => () => void {
  return (listener) => {
    target.addEventListener(type, listener);
    return () => target.removeEventListener(type, listener);
  };
}
