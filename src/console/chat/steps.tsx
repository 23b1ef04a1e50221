import { type ReactNode, useState } from "react";
import { Payload } from "../ui/code.tsx";
import { Icon } from "../ui/icon.tsx";
import { Markdown } from "../ui/markdown.tsx";
import { Badge } from "../ui/parts.tsx";
import type { RunView, Step } from "./run-view.ts";
import { ToolCard } from "./tool-card.tsx";

interface StepsProps {
  runId: string;
  view: RunView;
  owner: string;
  /** A step that is shown elsewhere. */
  except?: string;
}

/** The steps that belong to `owner`, and then the text that it is still writing. */
export function Steps({ runId, view, owner, except }: StepsProps): ReactNode {
  const steps = [...view.steps.values()].filter((step) => step.owner === owner && step.id !== except);
  const drafts = [...view.drafts].filter(([, draft]) => draft.owner === owner);
  return (
    <div className="steps">
      {steps.map((step) => (
        <OneStep key={step.id} runId={runId} view={view} step={step} />
      ))}
      {drafts.map(([branch, { text }]) => (
        <div key={branch} className="draft">
          <Markdown text={text} />
        </div>
      ))}
    </div>
  );
}

function OneStep({ runId, view, step }: { runId: string; view: RunView; step: Step }): ReactNode {
  const inside = <Steps runId={runId} view={view} owner={step.id} />;
  switch (step.kind) {
    case "text":
      if (step.unfinished) {
        return (
          <div className="unfinished">
            <Markdown text={step.text} />
            <Badge>{step.unfinished} here</Badge>
          </div>
        );
      }
      if (step.role === "assistant") return <Markdown text={step.text} />;
      return <p className={`verbatim ${step.role === "user" ? "bubble" : "muted"}`}>{step.text}</p>;
    case "call": {
      const call = view.calls.get(step.id);
      return (
        call && (
          <ToolCard runId={runId} call={call} isPaused={view.status === "interrupted"}>
            {inside}
          </ToolCard>
        )
      );
    }
    case "agent":
      return <Aside label={`Sub-agent ${step.name}`}>{inside}</Aside>;
    case "custom":
      return (
        <Aside label={`Event: ${step.name}`}>
          <Payload title="Data" value={step.data ?? null} />
        </Aside>
      );
    case "recovered":
      return (
        <p className="working muted">
          <Icon name="refresh" /> Belay restarted, and went on from here.
        </p>
      );
  }
}

export function Aside({ label, children }: { label: string; children: ReactNode }): ReactNode {
  const [isOpen, setOpen] = useState(false);
  return (
    <details className="aside" onToggle={(event) => setOpen(event.currentTarget.open)}>
      <summary>
        <Icon name="chevron" /> {label}
      </summary>
      {isOpen && children}
    </details>
  );
}
