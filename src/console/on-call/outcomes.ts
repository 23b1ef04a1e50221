import type { ReceiptOutcome } from "../../core/triggers.ts";
import type { Wording } from "./badges.tsx";

/** What each outcome of a request or a slot means, and what to do about it. */
export const OUTCOMES: Record<ReceiptOutcome, Wording & { meaning?: string }> = {
  run: { tone: "good", label: "started a run" },
  joined: { tone: "good", label: "joined a run", meaning: "Its alerts were added to a run that was already waiting." },
  resolved: { tone: "plain", label: "recovery", meaning: "Alerts have ended, which needs no run." },
  duplicate: { tone: "plain", label: "repeat", meaning: "Belay already had these alerts, so it started no run." },
  no_match: { tone: "plain", label: "did not match", meaning: "No alert had the values that match asks for." },
  ignored: { tone: "plain", label: "not an alert", meaning: "Nothing in the request began or ended an alert." },
  rate: {
    tone: "warn",
    label: "over the limit",
    meaning: "The trigger had used up its runs. The thread is stored, and a person can start the run there.",
  },
  overflow: {
    tone: "warn",
    label: "did not fit",
    meaning: "The alerts are counted, but the expert is not shown them.",
  },
  busy: { tone: "warn", label: "still busy", meaning: "A schedule has one run at a time, so this slot got none." },
  missed: { tone: "warn", label: "missed", meaning: "After downtime, only a schedule’s latest slot gets a run." },
  input_refused: {
    tone: "bad",
    label: "message refused",
    meaning: "The expert’s middleware refused the message, so no run was started.",
  },
  expert_unavailable: {
    tone: "bad",
    label: "no expert",
    meaning: "The trigger’s expert is not loaded, or is not open to the trigger’s tenant and roles.",
  },
  unauthenticated: {
    tone: "bad",
    label: "wrong secret",
    meaning: "The request was refused. Give the sender the same secret as the trigger has.",
  },
  unreadable: {
    tone: "bad",
    label: "unreadable",
    meaning: "The request was refused. Check that the trigger’s type is that of the sender.",
  },
  unavailable: {
    tone: "bad",
    label: "not stored",
    meaning: "Belay could not store the alerts, and refused the request so that the sender would try again.",
  },
};
