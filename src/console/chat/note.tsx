import type { ReactNode } from "react";
import type { UserMessage } from "../../core/message.ts";
import { Icon } from "../ui/icon.tsx";
import { Time } from "../ui/parts.tsx";

export function Note({ note: { author, content, createdAt } }: { note: UserMessage }): ReactNode {
  return (
    <article className="note card" aria-label={`Note from ${author}`}>
      <small className="labels">
        <Icon name="note" /> Note from <strong>{author}</strong> {createdAt && <Time at={createdAt} />}
      </small>
      <p className="verbatim">{content}</p>
    </article>
  );
}
