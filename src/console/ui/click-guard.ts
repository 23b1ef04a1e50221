/**
 * Makes sure that a click acts on what the person saw. A control is "held", and ignores clicks, for a moment after it
 * has moved under a resting pointer. An `ActionButton` is also held after it has appeared or moved anywhere, since a
 * finger may be on its way to what was there before. A held control has `aria-disabled`. The keyboard is not affected.
 */

/** Longer than a double click, and than it takes to notice a change and hold back a finger. */
const HOLD_MS = 700;
const CONTROLS = "a, button, summary";

interface Place {
  /** The position on the screen. */
  x: number;
  y: number;
  /** Measurements that do not change when the person only scrolls. */
  layout: number[];
}

const places = new WeakMap<Element, Place | undefined>();
const holds = new Map<Element, ReturnType<typeof setTimeout>>();
let pointer: { x: number; y: number; over?: Element | null } | undefined;
let pendingFrame: number | undefined;

export function guardClicks(): void {
  const options = { capture: true, passive: true };
  const changes = { subtree: true, childList: true, characterData: true };
  const attributeFilter = ["open", "class", "aria-busy"];
  new MutationObserver(checkSoon).observe(document.body, { ...changes, attributeFilter });
  for (const type of ["input", "resize"]) addEventListener(type, checkSoon, options);
  for (const type of ["pointermove", "pointerdown"] as const) addEventListener(type, followPointer, options);
  addEventListener("scroll", followScroll, options);
  addEventListener("click", refuseIfHeld, { capture: true });
}

function checkSoon(): void {
  pendingFrame ??= requestAnimationFrame(check);
}

function checkIfPending(): void {
  if (pendingFrame !== undefined) check();
}

function followPointer({ clientX: x, clientY: y }: PointerEvent): void {
  checkIfPending();
  pointer = { x, y, over: controlAt(x, y) };
}

function followScroll(): void {
  if (pointer && pendingFrame === undefined) pointer.over = controlAt(pointer.x, pointer.y);
  checkSoon();
}

function refuseIfHeld(event: MouseEvent): void {
  const { target, detail: clicks } = event;
  const control = target instanceof Element && target.closest(CONTROLS);
  if (!control || clicks === 0) return;
  checkIfPending();
  if (!holds.has(control) && !(clicks > 1 && control.matches("[data-action]"))) return;
  event.preventDefault();
  event.stopPropagation();
}

function check(): void {
  if (pendingFrame !== undefined) cancelAnimationFrame(pendingFrame);
  pendingFrame = undefined;
  const buttons = [...document.querySelectorAll("[data-action]")];
  const modal = document.querySelector(":modal");
  const moved = buttons.filter((button) => {
    const before = places.get(button);
    const now = modal && !modal.contains(button) ? undefined : placeOf(button);
    places.set(button, now);
    return now && (!before || hasMoved(before, now));
  });
  if (pointer) {
    const over = controlAt(pointer.x, pointer.y);
    if (over && over !== pointer.over) moved.push(over);
    pointer.over = over;
  }
  for (const control of moved) hold(control);
  for (const button of buttons) mark(button);
}

function controlAt(x: number, y: number): Element | null | undefined {
  return document.elementFromPoint(x, y)?.closest(CONTROLS);
}

function placeOf(button: Element): Place | undefined {
  const { x, y, width } = button.getBoundingClientRect();
  const { scrollTop, scrollHeight, clientHeight } = button.closest(".scroll") ?? document.documentElement;
  return width > 0 ? { x, y, layout: [x, y + scrollTop, scrollHeight, clientHeight] } : undefined;
}

function hasMoved(before: Place, now: Place): boolean {
  const differ = (a: number, b = 0): boolean => Math.abs(a - b) > 2;
  const hasNewLayout = now.layout.some((figure, i) => differ(figure, before.layout[i]));
  return hasNewLayout && (differ(now.x, before.x) || differ(now.y, before.y));
}

function hold(control: Element): void {
  const release = (): void => {
    holds.delete(control);
    mark(control);
  };
  clearTimeout(holds.get(control));
  holds.set(control, setTimeout(release, HOLD_MS));
  mark(control);
}

function mark(control: Element): void {
  const isOff = holds.has(control) || control.matches("[aria-busy=true]");
  if (isOff !== control.hasAttribute("aria-disabled")) control.ariaDisabled = isOff ? "true" : null;
}
