import type { ReactNode } from "react";
import type { Gap } from "../../core/events.ts";
import { Notice } from "./parts.tsx";

/** Nothing, unless there are gaps. */
export function Gaps({ title, gaps }: { title: string; gaps: Gap[] }): ReactNode {
  if (gaps.length === 0) return null;
  const distinct = new Map(gaps.map((gap) => [JSON.stringify([gap.server, gap.tool, gap.reason]), gap]));
  return (
    <Notice tone="warn" title={title}>
      <ul>
        {Array.from(distinct, ([key, { server, tool = server, reason }]) => (
          <li key={key}>
            {tool && !reason.split(/[\s"]/).includes(tool) && <code>{tool}</code>} {reason.replace(/^\[\w+\] /, "")}
          </li>
        ))}
      </ul>
    </Notice>
  );
}
