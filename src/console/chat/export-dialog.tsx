import type { ReactNode } from "react";
import type { Requests } from "../../client.ts";
import { client } from "../api/client.ts";
import { download } from "../api/download.ts";
import { ActionButton, Feedback, useAction } from "../ui/action.tsx";
import { Dialog } from "../ui/dialog.tsx";

export function ExportDialog({ threadId, onClose }: { threadId: string; onClose(): void }): ReactNode {
  const save = useAction(async (format: Requests["ExportQuery"]["format"], extension: string) => {
    await download(`${threadId}.${extension}`, (options) => client.threads.export(threadId, { format }, options));
    onClose();
  });
  return (
    <Dialog title="Export this thread" onClose={onClose}>
      <p>
        A timeline is for a post-mortem. A recording is for <code>belay replay</code> and <code>belay eval</code>. Both
        have what people wrote and what tools returned, with the configured secrets hidden.
      </p>
      <Feedback on={save} failure="The thread was not exported" />
      <div className="buttons">
        <button type="button" onClick={onClose}>
          Cancel
        </button>
        <ActionButton isBusy={save.isBusy} onClick={() => save.run("markdown", "md")}>
          Timeline (Markdown)
        </ActionButton>
        <ActionButton isBusy={save.isBusy} onClick={() => save.run("json", "json")}>
          Recording (JSON)
        </ActionButton>
      </div>
    </Dialog>
  );
}
