import type { ExpertSummary } from "../../core/expert.ts";
import "./chat.css";
import { type ReactNode, useState } from "react";
import { useExperts, useMe, useServers } from "../api/resources.ts";
import { isUserPresent, pageKey } from "../api/session.ts";
import { readStorage, writeStorage } from "../api/storage.ts";
import { tabState, useTabState } from "../api/tab-state.ts";
import { Avatar, titleOf } from "../experts/avatar.tsx";
import { NoExperts } from "../experts/experts-page.tsx";
import { href, replaceAddress, useGo } from "../shell/route.ts";
import { Page } from "../ui/page.tsx";
import { Checkable, Loaded, Notice } from "../ui/parts.tsx";
import { Composer } from "./composer.tsx";
import { moveDraft, unconfirmedOf } from "./draft.ts";
import { preloadThread } from "./use-thread.ts";

/** A first question for each of the bundled servers. */
const SUGGESTIONS = new Map([
  ["alertmanager", "Which alerts are firing?"],
  ["prometheus", "Are any targets down?"],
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

/** The expert to offer when the person has named none: that of an unconfirmed message, or else the one they last asked. */
function usualExpert(experts: ExpertSummary[]): string | undefined {
  const last = unconfirmedOf().get().at(-1)?.expert ?? readStorage("localStorage", "expert");
  const firstWithServers = experts.find(({ mcpServers }) => mcpServers.length > 0);
  return (experts.find(({ name }) => name === last) ?? firstWithServers ?? experts[0])?.name;
}

function Start({ experts, wanted }: { experts: ExpertSummary[]; wanted?: string }): ReactNode {
  const go = useGo();
  const [picked, setPicked] = useTabState(tabState<string | undefined>("picked expert", undefined));
  // Once an expert is shown as chosen, a change in the list never puts another in its place.
  const [usual, setUsual] = useState(() => usualExpert(experts));
  const [isShared, setShared] = useTabState(tabState("share new thread", false));
  const me = useMe().data;
  const servers = useServers().data?.servers ?? [];
  if (experts.length === 0) return <NoExperts />;
  if (usual === undefined) setUsual(usualExpert(experts));
  const name = wanted ?? picked ?? usual;
  const chosen = experts.find((expert) => expert.name === name);
  const suggestions = servers
    .filter((server) => server.state === "connected" && chosen?.mcpServers.includes(server.name))
    .flatMap((server) => SUGGESTIONS.get(server.name) ?? []);
  const pick = (next: string): void => {
    setPicked(next);
    if (wanted) replaceAddress(href("new", next));
  };
  const onSent = async (threadId: string): Promise<void> => {
    if (isUserPresent()) writeStorage("localStorage", "expert", name);
    await preloadThread(threadId);
    setPicked(undefined);
    setShared(false);
    // What was typed while the message was on its way is meant for the same thread.
    if (go(href("threads", threadId))) moveDraft(undefined, threadId);
  };
  return (
    <>
      <div className="scroll start">
        <fieldset className="column">
          <legend>Who do you want to ask?</legend>
          {!chosen && <Notice tone="bad">There is no expert “{name}” that you may use. Choose one of these.</Notice>}
          <div className="expert-grid">
            {experts.map((expert) => (
              <label key={expert.name} className="card expert-card">
                <input type="radio" name="expert" checked={expert === chosen} onChange={() => pick(expert.name)} />
                <Avatar expert={expert} />
                <span>
                  <strong>{titleOf(expert)}</strong> <small>{expert.role}</small>
                  <span className="muted">{expert.description}</span>
                </span>
              </label>
            ))}
          </div>
          {pageKey && (
            <Checkable
              type="checkbox"
              label={`Share this thread with everyone in ${me?.tenant}`}
              checked={isShared}
              onChange={() => setShared(!isShared)}
            />
          )}
        </fieldset>
      </div>
      <Composer
        expert={chosen && { name: chosen.name, title: titleOf(chosen) }}
        hint={chosen ? undefined : "Choose an expert first."}
        shared={isShared || undefined}
        suggestions={suggestions}
        onSent={onSent}
      />
    </>
  );
}
