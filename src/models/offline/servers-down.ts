import type { Outcome } from "../../core/message.ts";
import { fallback } from "../../core/results.ts";

// What Belay has written for a model, read back for a person.

/** Why a call failed: its result's text, without the tag and the advice that `fallback` puts around the cause. */
export function causeOf(outcome: Outcome, text: string): string {
  const tag = `[${outcome}] `;
  if (outcome === "ok" || outcome === "error" || !text.startsWith(tag)) return text;
  const [, advice] = fallback(outcome, "").text.split("\n");
  return text.slice(tag.length).replace(`\n${advice}`, "");
}

export interface DownServer {
  server: string;
  reason: string;
}

/** The servers among the gaps that a reasoner lists at the end of a system prompt. A request has no other word of them. */
export function serversDown(system: string): DownServer[] {
  const [, gaps = ""] = /^What you have to go on has gaps\.(.*)/ms.exec(system) ?? [];
  return Array.from(gaps.matchAll(/^- Server (.+?): (.*)$/gm), ([, server = "", reason = ""]) => ({ server, reason }));
}
