import type { ReactNode } from "react";
import { useExperts } from "../api/resources.ts";
import { useReload } from "../servers/reload.tsx";
import { href } from "../shell/route.ts";
import { Page } from "../ui/page.tsx";
import { Empty, Loaded } from "../ui/parts.tsx";
import { Avatar, titleOf } from "./avatar.tsx";

export function ExpertsPage(): ReactNode {
  const reload = useReload();
  return (
    <Page title="Experts" actions={reload.button}>
      {reload.report}
      <Loaded from={useExperts()}>
        {({ experts }) =>
          experts.length === 0 ? (
            <NoExperts />
          ) : (
            <div className="expert-grid">
              {experts.map((expert) => (
                <a key={expert.name} className="card expert-card" href={href("experts", expert.name)}>
                  <Avatar expert={expert} />
                  <span>
                    <strong>{titleOf(expert)}</strong> <small>{expert.role}</small>
                    <span className="muted">{expert.description}</span>
                    {expert.mcpServers.length > 0 && <small>Servers: {expert.mcpServers.join(", ")}</small>}
                  </span>
                </a>
              ))}
            </div>
          )
        }
      </Loaded>
    </Page>
  );
}

export function NoExperts(): ReactNode {
  return (
    <Empty icon="experts" title="There is no expert that you may use">
      <p>
        Add one to <code>experts/</code> with <code>belay new NAME</code>. An operator can then reload the files on the{" "}
        <a href={href("experts")}>Experts</a> page, which also shows what is wrong in them.
      </p>
    </Empty>
  );
}
