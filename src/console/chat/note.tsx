import type { ReactNode } from "react";
import type { UserMessage } from "../../core/message.ts";
import { TextWithAlerts } from "../on-call/alerts.tsx";
import { Icon } from "../ui/icon.tsx";
import { Time } from "../ui/parts.tsx";

export function Note({ note: { author, content, createdAt } }: { note: UserMessage }): ReactNode {
  return (
    <article className="note card" aria-label={`Note from ${author}`}>
      <small className="labels">
        <Icon name="note" /> Note from <strong>{author}</strong> {createdAt && <Time at={createdAt} />}
      </small>
      <TextWithAlerts text={content} />
    </article>
  );
}
