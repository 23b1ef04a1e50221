import type { ReactNode } from "react";
import type { ExpertDetail } from "../../core/expert.ts";
import { Badge } from "./parts.tsx";

type ListedTool = Pick<ExpertDetail["tools"][number], "name" | "description" | "readOnly" | "approval">;

export function ToolList({ tools }: { tools: ListedTool[] }): ReactNode {
  return (
    <ul className="tool-list">
      {tools.map(({ name, description, readOnly, approval }) => (
        <li key={name}>
          <p className="labels">
            <code>{name}</code>
            {readOnly ? <Badge>read-only</Badge> : <Badge tone="warn">may write</Badge>}
            {approval === "always" && <Badge tone="warn">needs approval</Badge>}
            {approval === "sometimes" && <Badge tone="warn">needs approval for some arguments</Badge>}
          </p>
          <p className="muted">{description}</p>
        </li>
      ))}
    </ul>
  );
}
