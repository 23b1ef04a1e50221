import type { ServerSnapshot } from "../../core/server.ts";
import type { Tone } from "../ui/parts.tsx";

/** The badge for a server that is failing or not yet connected. A healthy, idle or disabled server has none. */
export function troubleOf({
  state,
  refreshFailed,
  breaker,
  signIn,
}: ServerSnapshot): { tone: Tone; label: string } | undefined {
  if (state === "down") return { tone: "bad", label: "down" };
  if (state === "connecting") return { tone: "warn", label: "connecting" };
  if (signIn && signIn.state !== "signed_in") return { tone: "warn", label: "needs sign-in" };
  if (refreshFailed) return { tone: "bad", label: "refresh failed" };
  return breaker === "open" ? { tone: "bad", label: "failing" } : undefined;
}
