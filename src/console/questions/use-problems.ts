import { type RefObject, useEffect, useEffectEvent, useRef, useState } from "react";
import type { Problems } from "./input.ts";
import { placeRefusal, refusalIn } from "./refusal.ts";

interface Sources {
  /** The paths of the form's controls. */
  paths: string[];
  /** Why the last answer could not be sent, if it could not. */
  error: unknown;
  /** Why the question is asked again, if it is, and whether the refused answer was this person's. */
  refused?: { problem: string; isOwn: boolean };
}

interface ShownProblems {
  problems: Problems;
  /** The ref to give the form. */
  form: RefObject<HTMLFormElement | null>;
  /** Marks the fields, and takes the person to the first of them. */
  show(found: Problems): void;
  /** Takes the marks off a control, and off those inside it. */
  clear(path: string): void;
}

/** The problems that a form shows at its fields, whether the page found them or the service did. */
export function useShownProblems({ paths, error, refused }: Sources): ShownProblems {
  const form = useRef<HTMLFormElement>(null);
  const [problems, setProblems] = useState<Problems>(() =>
    refused ? placeRefusal(refused.problem, paths) : new Map(),
  );
  const [checks, setChecks] = useState(refused?.isOwn ? 1 : 0);
  const show = (found: Problems): void => {
    setProblems(new Map([...found].filter(([, problem]) => problem)));
    setChecks(checks + 1);
  };
  const showRefusal = useEffectEvent((refusal: string) => show(placeRefusal(refusal, paths)));
  useEffect(() => {
    const refusal = refusalIn(error);
    if (refusal) showRefusal(refusal);
  }, [error]);
  useEffect(() => {
    if (checks > 0 && form.current) goToFirstProblem(form.current);
  }, [checks]);
  const clear = (changed: string): void =>
    setProblems(new Map([...problems].filter(([path]) => path !== changed && !path.startsWith(`${changed}.`))));
  return { problems, form, show, clear };
}

/** Focuses the first wrong field, unless the person has gone on to another question or is writing a message. */
function goToFirstProblem(form: HTMLFormElement): void {
  const { activeElement } = document;
  const isTyping = activeElement?.matches(".question *, textarea:not(:placeholder-shown)");
  const problem = form.querySelector(".problem");
  if (!problem || (isTyping && !form.contains(activeElement))) return;
  problem
    .closest(".field")
    ?.querySelector<HTMLElement>("input, select, textarea, button")
    ?.focus({ preventScroll: true });
  problem.scrollIntoView({ block: "center" });
}
