import type { ReactNode } from "react";
import { path, request } from "../api/client.ts";
import { ActionButton, Feedback, useAction } from "../ui/action.tsx";
import { Dialog } from "../ui/dialog.tsx";

const DOWNLOAD_TIMEOUT_MS = 300_000;

export function ExportDialog({ threadId, onClose }: { threadId: string; onClose(): void }): ReactNode {
  // A plain link could not send the page's key, so the file is fetched first.
  const save = useAction(async (format: string, extension: string) => {
    const signal = AbortSignal.timeout(DOWNLOAD_TIMEOUT_MS);
    const response = await request("GET", path`/threads/${threadId}/export?format=${format}`, { signal });
    const href = URL.createObjectURL(await response.blob());
    Object.assign(document.createElement("a"), { href, download: `${threadId}.${extension}` }).click();
    URL.revokeObjectURL(href);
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
