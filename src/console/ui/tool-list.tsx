import type { ReactNode } from "react";
import { Badge } from "./parts.tsx";

interface ListedTool {
  name: string;
  description: string;
  readOnly?: boolean;
  needsApproval?: boolean;
}

export function ToolList({ tools }: { tools: ListedTool[] }): ReactNode {
  return (
    <ul className="tool-list">
      {tools.map(({ name, description, readOnly, needsApproval }) => (
        <li key={name}>
          <p className="labels">
            <code>{name}</code>
            {readOnly ? <Badge>read-only</Badge> : <Badge tone="warn">may write</Badge>}
            {needsApproval && <Badge tone="warn">needs approval</Badge>}
          </p>
          <p className="muted">{description}</p>
        </li>
      ))}
    </ul>
  );
}
