import type { ReactNode } from "react";
import type { Gap } from "../../core/gap.ts";
import { SignInForGap } from "../servers/sign-in.tsx";
import { Notice } from "./parts.tsx";

export const MAY_HAVE_RUN = "This may have taken effect, and was not sent again. Check before you repeat it.";

/** Each distinct gap in words. `name` is that of its tool or server, and is left out where it would be said twice. */
export function gapLines(gaps: Gap[]): { name?: string; reason: string }[] {
  const distinct = new Map(gaps.map((gap) => [JSON.stringify([gap.server, gap.tool, gap.reason]), gap]));
  return Array.from(distinct.values(), ({ server, tool = server, outcome, reason }) => ({
    name: tool && !reason.split(/[\s"]/).includes(tool) ? tool : undefined,
    // The call's card shows the outcome, so the reason goes without that label.
    reason: reason.replace(`[${outcome}] `, "") + (outcome === "unknown" ? ` ${MAY_HAVE_RUN}` : ""),
  }));
}

export function Gaps({ title, gaps }: { title: string; gaps: Gap[] }): ReactNode {
  if (gaps.length === 0) return null;
  const toSignInTo = new Set(gaps.flatMap(({ kind, server }) => (kind === "sign_in" && server) || []));
  return (
    <Notice tone="warn" title={title}>
      <ul>
        {gapLines(gaps).map(({ name, reason }) => (
          <li key={`${name} ${reason}`}>
            {name && <code>{name}</code>} {reason}
          </li>
        ))}
      </ul>
      {Array.from(toSignInTo, (server) => (
        <SignInForGap key={server} server={server} />
      ))}
    </Notice>
  );
}
