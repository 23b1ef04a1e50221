import { type ClipboardEvent, type ReactNode, useEffect, useRef, useState } from "react";
import { attachmentOf } from "../../client.ts";
import { formatBytes, MAX_FILE_BYTES } from "../../util/file-size.ts";
import { escapeInvisible } from "../../util/text.ts";
import { useTabState } from "../api/tab-state.ts";
import { counted } from "../ui/format.ts";
import { Icon, IconButton } from "../ui/icon.tsx";
import { Notice } from "../ui/parts.tsx";
import { type DraftFile, filesOf } from "./draft.ts";

interface DraftFiles {
  files: DraftFile[];
  /** While a file is being read, a message would go without it. */
  isReading: boolean;
  isDragging: boolean;
  problems: string[];
  add(files: Iterable<File>): void;
  remove(file: DraftFile): void;
  onPaste(event: ClipboardEvent): void;
}

/** The files in a thread's box. They can be dropped anywhere on the page. */
export function useDraftFiles(threadId: string | undefined): DraftFiles {
  const [files, setFiles] = useTabState(filesOf(threadId));
  const [reading, setReading] = useState(0);
  const [problems, setProblems] = useState<string[]>([]);
  const add = async (added: Iterable<File>): Promise<void> => {
    const state = filesOf(threadId);
    setProblems([]);
    setReading((count) => count + 1);
    // Each is read now, because a browser refuses to read a file that has changed since it was chosen, as a log does.
    for (const file of [...added]) {
      const read = await readFile(file);
      if (typeof read === "string") setProblems((others) => [...others, `“${escapeInvisible(file.name)}” ${read}.`]);
      else state.set([...state.get().filter(({ id }) => id !== read.id), read]);
    }
    setReading((count) => count - 1);
  };
  return {
    files,
    isReading: reading > 0,
    isDragging: useDrop(add),
    problems,
    add,
    remove: (file) => setFiles(files.filter((other) => other !== file)),
    onPaste(event) {
      const { files: pasted, types } = event.clipboardData;
      // Office programs copy a picture of the selection along with its text.
      if (pasted.length === 0 || (types.includes("text/html") && types.includes("text/plain"))) return;
      event.preventDefault();
      void add(pasted);
    },
  };
}

/** Gives the file, or what is wrong with it. */
async function readFile(file: File): Promise<DraftFile | string> {
  const { name, size, lastModified } = file;
  if (size > MAX_FILE_BYTES) return `is too large, at ${formatBytes(size)}`;
  const upload = await attachmentOf(file).catch(() => undefined);
  if (!upload) return "could not be read. If it is a folder, attach the files in it";
  return size === 0 ? "is empty" : { id: JSON.stringify([name, size, lastModified]), size, upload };
}

/** Calls `onDrop` with files that are dropped on the page, and says whether some are being dragged over it. */
function useDrop(onDrop: (files: Iterable<File>) => void): boolean {
  const [isDragging, setDragging] = useState(false);
  useEffect(() => {
    const onDrag = (event: DragEvent): void => {
      if (!event.dataTransfer?.types.includes("Files")) return;
      event.preventDefault();
      setDragging(event.type === "dragover");
      if (event.type === "drop") onDrop(event.dataTransfer.files);
    };
    const listening = new AbortController();
    for (const type of ["dragover", "dragleave", "drop"] as const)
      window.addEventListener(type, onDrag, { signal: listening.signal });
    return () => listening.abort();
  }, [onDrop]);
  return isDragging;
}

export function AttachButton({ onChosen }: { onChosen(files: Iterable<File>): void }): ReactNode {
  const input = useRef<HTMLInputElement>(null);
  return (
    <>
      <IconButton icon="clip" label="Attach files" onClick={() => input.current?.click()} />
      <input
        ref={input}
        type="file"
        multiple
        hidden
        onChange={({ target }) => {
          onChosen(target.files ?? []);
          target.value = "";
        }}
      />
    </>
  );
}

/** `onRemoved` should move the focus, since the button that had it is gone. */
export function FileChips({ draft, onRemoved }: { draft: DraftFiles; onRemoved(): void }): ReactNode {
  const { files, problems, remove } = draft;
  return (
    <>
      {problems.length > 0 && (
        <Notice tone="bad" title="Not attached" isFeedback>
          {problems.join(" ")}
        </Notice>
      )}
      <span className="unseen" aria-live="polite">
        {files.length > 0 && `${counted(files.length, "file")} attached.`}
      </span>
      {files.length > 0 && (
        <ul className="files" aria-label="Files to send">
          {files.map((file) => (
            <li key={file.id} className="file">
              <FileLabel name={file.upload.name} size={file.size} />
              <IconButton
                icon="cross"
                label={`Remove ${file.upload.name}`}
                onClick={() => {
                  remove(file);
                  onRemoved();
                }}
              />
            </li>
          ))}
        </ul>
      )}
    </>
  );
}

export function FileLabel({ name, size = 0 }: { name: string; size?: number }): ReactNode {
  return (
    <>
      <Icon name="clip" /> <span className="file-name">{escapeInvisible(name)}</span> <small>{formatBytes(size)}</small>
    </>
  );
}
