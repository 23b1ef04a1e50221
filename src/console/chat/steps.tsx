import type { ReactNode } from "react";
import { Payload } from "../ui/code.tsx";
import { Icon } from "../ui/icon.tsx";
import { Markdown } from "../ui/markdown.tsx";
import { Badge, Disclosure } from "../ui/parts.tsx";
import type { RunView, Step } from "./run-view.ts";
import { ToolCard } from "./tool-card.tsx";

interface StepsProps {
  runId: string;
  view: RunView;
  owner: string;
  /** The id of a step to leave out, because it is shown elsewhere. */
  except?: string;
}

/** The steps that belong to `owner`, and then the text that it is still writing. */
export function Steps({ runId, view, owner, except }: StepsProps): ReactNode {
  const steps = [...view.steps.values()].filter((step) => step.owner === owner && step.id !== except);
  const partials = [...view.partials].filter(([, partial]) => partial.owner === owner);
  return (
    <div className="steps">
      {steps.map((step) => (
        <OneStep key={step.id} runId={runId} view={view} step={step} />
      ))}
      {partials.map(([branch, { text }]) => (
        <div key={branch} className="partial">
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
          <ToolCard
            runId={runId}
            call={call}
            isPaused={view.status === "interrupted"}
            decision={view.answers?.findLast(({ callId }) => callId === call.id)}
          >
            {inside}
          </ToolCard>
        )
      );
    }
    case "agent":
      return <Disclosure label={`Sub-agent ${step.name}`}>{inside}</Disclosure>;
    case "custom":
      return (
        <Disclosure label={`Event: ${step.name}`}>
          <Payload title="Data" value={step.data ?? null} />
        </Disclosure>
      );
    case "recovered":
      return (
        <p className="working muted">
          <Icon name="refresh" /> Belay restarted, and went on from here.
        </p>
      );
  }
}
