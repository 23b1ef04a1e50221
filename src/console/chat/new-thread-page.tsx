import "./chat.css";
import { type ReactNode, useState } from "react";
import type { ExpertSummary } from "../../host/experts.ts";
import { useExperts, useServers } from "../api/resources.ts";
import { keep, recall } from "../api/storage.ts";
import { Avatar, titleOf } from "../experts/avatar.tsx";
import { NoExperts } from "../experts/experts-page.tsx";
import { go } from "../shell/route.ts";
import { Page } from "../ui/page.tsx";
import { Loaded } from "../ui/parts.tsx";
import { Composer } from "./composer.tsx";

/** A first question for each of the bundled servers. */
const SUGGESTIONS = new Map([
  ["opensearch", "Is the cluster healthy?"],
  ["system", "How are the disks and memory?"],
  ["kpi", "What is the error rate today?"],
]);

export function NewThreadPage({ expert }: { expert?: string }): ReactNode {
  return (
    <Page title="New thread" isBare>
      <Loaded from={useExperts()}>{({ experts }) => <Start experts={experts} wanted={expert} />}</Loaded>
    </Page>
  );
}

function Start({ experts, wanted }: { experts: ExpertSummary[]; wanted?: string }): ReactNode {
  const [name, setName] = useState(wanted ?? recall("localStorage", "expert"));
  const servers = useServers().data?.servers ?? [];
  const chosen =
    experts.find((expert) => expert.name === name) ?? experts.find(({ mcpServers }) => mcpServers.length) ?? experts[0];
  if (!chosen) return <NoExperts />;
  const suggestions = servers
    .filter((server) => server.state === "connected" && chosen.mcpServers.includes(server.name))
    .flatMap((server) => SUGGESTIONS.get(server.name) ?? []);
  const onSent = (threadId: string): void => {
    keep("localStorage", "expert", chosen.name);
    go("threads", threadId);
  };
  return (
    <>
      <div className="scroll start">
        <fieldset className="column">
          <legend>Who do you want to ask?</legend>
          <div className="expert-grid">
            {experts.map((expert) => (
              <label key={expert.name} className="card expert-card">
                <input type="radio" name="expert" checked={expert === chosen} onChange={() => setName(expert.name)} />
                <Avatar expert={expert} />
                <span>
                  <strong>{titleOf(expert)}</strong> <small>{expert.role}</small>
                  <span className="muted">{expert.description}</span>
                </span>
              </label>
            ))}
          </div>
        </fieldset>
      </div>
      <Composer expert={chosen.name} title={titleOf(chosen)} suggestions={suggestions} onSent={onSent} />
    </>
  );
}
