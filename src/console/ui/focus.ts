/** A second Enter that comes sooner than this is the second half of a double press. */
const DOUBLE_PRESS_MS = 500;

/** False for a touch screen, where Enter makes a new line and moving the focus would bring up the keyboard. */
export const hasKeyboard = (): boolean => !matchMedia("(pointer: coarse)").matches;

/** Gives the focus a new place whenever the element that has it is removed or disabled, so that it never falls to the body. */
export function keepFocus(): void {
  // The focused element, and then those around it that can take the focus, nearest first.
  let chain: HTMLElement[] = [];
  addEventListener("focusin", (event) => {
    const elements = event.composedPath().filter((node) => node instanceof HTMLElement);
    chain = elements.filter((element) => element === event.target || element.hasAttribute("tabindex"));
  });
  new MutationObserver(() => {
    const [last, ...around] = chain;
    if (!last || isUsable(last) || ![last, document.body].some((element) => element === document.activeElement)) return;
    successorOf(last, around)?.focus({ preventScroll: true });
  }).observe(document.body, { subtree: true, childList: true, attributeFilter: ["disabled"] });
  dropStrayEnter();
}

function isUsable(element: HTMLElement): boolean {
  return element.getClientRects().length > 0 && !element.matches(":disabled");
}

/** The focus never moves from another text box to the message box, where the rest of the typing would land. */
function successorOf(last: HTMLElement, around: HTMLElement[]): HTMLElement | null {
  const nearest = around.find(isUsable);
  if (nearest && !nearest.matches(".scroll")) return nearest;
  const box =
    !last.matches("input, textarea") && hasKeyboard() && document.querySelector<HTMLElement>(".composer textarea");
  return box || nearest || document.querySelector("h1");
}

/** An Enter that is held down or pressed twice does not act on whatever got the focus after the first. */
function dropStrayEnter(): void {
  let first: Pick<Event, "target" | "timeStamp"> | undefined;
  const onKeyDown = (event: KeyboardEvent): void => {
    const isSecond = first && (event.repeat || event.timeStamp - first.timeStamp < DOUBLE_PRESS_MS);
    if (event.key === "Enter" && isSecond && event.target !== first?.target) {
      event.preventDefault();
      event.stopPropagation();
    } else first = event.key === "Enter" ? { target: event.target, timeStamp: event.timeStamp } : undefined;
  };
  addEventListener("keydown", onKeyDown, { capture: true });
  addEventListener("input", () => {
    first = undefined;
  });
}
