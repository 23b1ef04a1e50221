import { type ReactNode, type SubmitEvent, useState } from "react";
import type { Sharing } from "../../core/thread.ts";
import { client, hasCode } from "../api/client.ts";
import { refreshAll, useMe } from "../api/resources.ts";
import { tabState, useTabState } from "../api/tab-state.ts";
import { href, useGo } from "../shell/route.ts";
import { ActionButton, Feedback, useAction } from "../ui/action.tsx";
import { Dialog } from "../ui/dialog.tsx";
import { IconButton } from "../ui/icon.tsx";
import { Badge, Checkable } from "../ui/parts.tsx";
import { ExportDialog } from "./export-dialog.tsx";
import type { Thread } from "./use-thread.ts";

interface DialogProps {
  thread: Thread;
  onClose(): void;
}

/** Says who the thread is open to, and lets them export it. Its owner and the admins also get the buttons to rename, share and delete it. */
export function ThreadActions({ thread }: { thread: Thread }): ReactNode {
  const me = useMe().data;
  const [open, setOpen] = useState<"export" | "rename" | "share" | "delete">();
  const props = { thread, onClose: () => setOpen(undefined) };
  const audience = Array.isArray(thread.shared) ? thread.shared.join(", ") : `everyone in ${me?.tenant}`;
  return (
    <>
      {thread.shared && (
        <span title={`Open to ${audience}. Its owner is ${thread.user}.`}>
          <Badge tone="good">shared</Badge>
        </span>
      )}
      <IconButton icon="down" label="Export this thread" onClick={() => setOpen("export")} />
      {(me?.user === thread.user || me?.roles.includes("admin")) && (
        <>
          <IconButton icon="pen" label="Rename this thread" onClick={() => setOpen("rename")} />
          <IconButton icon="people" label="Share this thread" onClick={() => setOpen("share")} />
          <IconButton icon="trash" label="Delete this thread" onClick={() => setOpen("delete")} />
        </>
      )}
      {open === "export" && <ExportDialog threadId={thread.id} onClose={props.onClose} />}
      {open === "rename" && <Rename {...props} />}
      {open === "share" && <Share {...props} />}
      {open === "delete" && <Delete {...props} />}
    </>
  );
}

function Rename({ thread, onClose }: DialogProps): ReactNode {
  const [typed, setTyped] = useTabState(tabState<string | undefined>(`title.${thread.id}`, undefined));
  const title = typed ?? thread.title;
  const close = (): void => {
    setTyped(undefined);
    onClose();
  };
  return (
    <ChangeDialog title="Rename this thread" thread={thread} changes={{ title }} onClose={close}>
      <label className="field">
        <span>Title</span>
        <input type="text" required maxLength={200} value={title} onChange={(event) => setTyped(event.target.value)} />
      </label>
    </ChangeDialog>
  );
}

function Share({ thread, onClose }: DialogProps): ReactNode {
  const before = typeof thread.shared === "boolean" ? thread.shared : "roles";
  const [choice, setChoice] = useState<boolean | "roles">(before);
  const [typed, setTyped] = useTabState(tabState<string | undefined>(`roles.${thread.id}`, undefined));
  const roles = typed ?? (Array.isArray(thread.shared) ? thread.shared.join(", ") : "");
  const shared = choice === "roles" ? roles.split(",").flatMap((role) => role.trim() || []) : choice;
  const close = (): void => {
    setTyped(undefined);
    onClose();
  };
  const option = (value: typeof choice, label: string): ReactNode => (
    <Checkable type="radio" name="shared" label={label} checked={choice === value} onChange={() => setChoice(value)} />
  );
  return (
    <ChangeDialog title="Share this thread" thread={thread} changes={{ shared }} onClose={close}>
      <fieldset className="field">
        <legend>Who can read it, write to it and stop its runs?</legend>
        {option(false, `Only ${thread.user} and admins`)}
        {option(true, `Everyone in ${useMe().data?.tenant}`)}
        {option("roles", "People with certain roles")}
      </fieldset>
      {choice === "roles" && (
        <label className="field">
          <span>Roles, with commas between them</span>
          <input type="text" required value={roles} onChange={(event) => setTyped(event.target.value)} />
        </label>
      )}
      <small>They see all that is in it, the tools’ results too. Anyone who may not use its expert is left out.</small>
    </ChangeDialog>
  );
}

type ChangeProps = DialogProps & { title: string; changes: { title?: string; shared?: Sharing }; children: ReactNode };

function ChangeDialog({ title, thread, changes, onClose, children }: ChangeProps): ReactNode {
  const save = useAction(async () => {
    await client.threads.update(thread.id, changes);
    await refreshAll();
    onClose();
  });
  const submit = (event: SubmitEvent): void => {
    event.preventDefault();
    save.run();
  };
  return (
    <Dialog title={title} onClose={onClose}>
      <form onSubmit={submit}>
        {children}
        <Feedback on={save} failure="The thread was not changed" />
        <div className="buttons">
          <button type="button" onClick={onClose}>
            Cancel
          </button>
          <ActionButton type="submit" className="primary" isBusy={save.isBusy}>
            Save
          </ActionButton>
        </div>
      </form>
    </Dialog>
  );
}

function Delete({ thread, onClose }: DialogProps): ReactNode {
  const go = useGo();
  const remove = useAction(async () => {
    await client.threads.delete(thread.id).catch((error: unknown) => {
      // An earlier try whose reply was lost may have deleted it.
      if (!hasCode(error, "not_found")) throw error;
    });
    go(href());
    void refreshAll();
  });
  return (
    <Dialog title="Delete this thread?" onClose={onClose}>
      <p>
        {thread.openRuns.length > 0 && "Its run is stopped first. "}
        Its messages and tool results are removed for good{thread.shared && ", for everyone"}. Its writes stay on
        record.
      </p>
      <Feedback on={remove} failure="The thread was not deleted" />
      <div className="buttons">
        <button type="button" onClick={onClose}>
          Keep
        </button>
        <ActionButton className="danger" isBusy={remove.isBusy} onClick={remove.run}>
          Delete
        </ActionButton>
      </div>
    </Dialog>
  );
}
