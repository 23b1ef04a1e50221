import { type ReactNode, useSyncExternalStore } from "react";
import { subscribeTo } from "../api/subscribe.ts";

const WIDE = matchMedia("(min-width: 50rem)");
const watchWidth = subscribeTo(WIDE, "change");

const drawer = (): HTMLDialogElement | null => document.querySelector("dialog.drawer");

export const openDrawer = (): void => drawer()?.showModal();
export const closeDrawer = (): void => drawer()?.close();

/** Closes the drawer when a link or the backdrop is tapped. A tap on the backdrop has the dialog as its target. */
function closeOnLeaving(dialog: HTMLDialogElement | null): void {
  dialog?.addEventListener("click", ({ target }) => {
    if (target === dialog || (target instanceof Element && target.closest("a"))) dialog.close();
  });
}

/** On a narrow screen, puts its children in a modal dialog, so that a tap beside them reaches nothing behind. */
export function Drawer({ children }: { children: ReactNode }): ReactNode {
  if (useSyncExternalStore(watchWidth, () => WIDE.matches)) return children;
  return (
    <dialog className="drawer" aria-label="Navigation" ref={closeOnLeaving}>
      {children}
    </dialog>
  );
}
