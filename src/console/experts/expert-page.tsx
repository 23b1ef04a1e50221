import { type ReactNode, useMemo } from "react";
import useSWR from "swr";
import type { ExpertDetail } from "../../core/expert.ts";
import { client } from "../api/client.ts";
import { useExpertSummary } from "../api/resources.ts";
import { href } from "../shell/route.ts";
import { CopyButton } from "../ui/copy-button.tsx";
import { Gaps } from "../ui/gaps.tsx";
import { Page } from "../ui/page.tsx";
import { Badge, Loaded, SCROLLABLE } from "../ui/parts.tsx";
import { ToolList } from "../ui/tool-list.tsx";
import { Avatar, titleOf } from "./avatar.tsx";
import { drawFlowchart } from "./flowchart.ts";

export function ExpertPage({ name }: { name: string }): ReactNode {
  const expert = useSWR(["expert", name], () => client.experts.get(name));
  const ask = expert.data && !expert.error && (
    <a className="button primary" href={href("new", name)}>
      Start a thread
    </a>
  );
  return (
    <Page title={titleOf(useExpertSummary(name))} actions={ask}>
      <Loaded from={expert}>{(loaded) => <Profile expert={loaded} />}</Loaded>
    </Page>
  );
}

function Profile({ expert }: { expert: ExpertDetail }): ReactNode {
  const labels = new Set([expert.role, expert.tag, ...expert.categories].filter(Boolean));
  return (
    <>
      <div className="profile">
        <Avatar expert={expert} />
        <div>
          <p>{expert.description}</p>
          <p className="labels">
            <code>{expert.name}</code>
            {Array.from(labels, (label) => (
              <Badge key={label}>{label}</Badge>
            ))}
          </p>
        </div>
      </div>
      <Gaps title="Some tools may be missing" gaps={expert.gaps} />
      <section className="card panel">
        <header>
          <h2>Graph</h2>
          <CopyButton text={expert.graph} label="Copy as Mermaid" />
        </header>
        <Flowchart outline={expert.outline} />
        <small>A dotted arrow is chosen at run time.</small>
      </section>
      <section className="card panel">
        <header>
          <h2>Tools</h2>
          {expert.mcpServers.length > 0 && (
            <small>
              Servers: <a href={href("servers")}>{expert.mcpServers.join(", ")}</a>
            </small>
          )}
        </header>
        {expert.tools.length > 0 ? (
          <ToolList tools={expert.tools} />
        ) : (
          <p className="muted">This expert has no tools.</p>
        )}
      </section>
    </>
  );
}

function Flowchart({ outline }: Pick<ExpertDetail, "outline">): ReactNode {
  const { width, height, boxes, arrows } = useMemo(() => drawFlowchart(outline), [outline]);
  const inWords = arrows.map(({ from, to, conditional }) => `${from} ${conditional ? "may go" : "goes"} to ${to}`);
  return (
    <div className="flowchart" {...SCROLLABLE}>
      <svg width={width} height={height} role="img" aria-label={inWords.join("; ")}>
        <marker id="tip" viewBox="0 0 8 8" refX="7" refY="4" markerWidth="6" markerHeight="6" orient="auto">
          <polygon points="0,0 8,4 0,8" />
        </marker>
        {arrows.map(({ path, conditional }) => (
          <path key={path} d={path} className={conditional ? "dotted" : undefined} markerEnd="url(#tip)" />
        ))}
        {boxes.map(({ name, label, isTerminal, x, y, width, height }) => (
          <g key={name} className={isTerminal ? "terminal" : undefined}>
            <rect x={x - width / 2} y={y - height / 2} width={width} height={height} rx={isTerminal ? height / 2 : 7} />
            <text x={x} y={y}>
              {label}
            </text>
          </g>
        ))}
      </svg>
    </div>
  );
}
