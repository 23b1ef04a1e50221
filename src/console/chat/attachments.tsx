import { type ReactNode, useEffect, useState } from "react";
import type { Attachment } from "../../core/message.ts";
import { client } from "../api/client.ts";
import { download } from "../api/download.ts";
import { Feedback, useAction } from "../ui/action.tsx";
import { FileLabel } from "./draft-files.tsx";

/** What an attachment's route gives as an image. It gives SVG as text. */
const IMAGE = /^image\/(png|jpeg|gif|webp)$/;

interface AttachmentsProps {
  threadId: string;
  attachments: readonly Attachment[];
  /** Images are loaded only once their turn has been near the screen. */
  showsImages: boolean;
}

/** The files that came with a message. A click saves one. */
export function Attachments({ threadId, attachments, showsImages }: AttachmentsProps): ReactNode {
  const save = useAction(({ id = "", name }: Attachment) =>
    download(name, (options) => client.threads.attachment(threadId, id, options)),
  );
  return (
    <>
      <ul className="files" aria-label="Attachments">
        {attachments.map((file) => (
          <li key={file.id}>
            {showsImages && IMAGE.test(file.mimeType) && <Preview threadId={threadId} file={file} />}
            <button type="button" className="file" title="Save this file" onClick={() => save.run(file)}>
              <FileLabel name={file.name} size={file.size} />
            </button>
          </li>
        ))}
      </ul>
      <Feedback on={save} failure="The file was not saved" />
    </>
  );
}

/** An `img` could not send the page's key, so the image is fetched first. If that fails, the file's button still shows. */
function Preview({ threadId, file: { id = "", name } }: { threadId: string; file: Attachment }): ReactNode {
  const [url, setUrl] = useState<string>();
  useEffect(() => {
    const shown = new AbortController();
    const { signal } = shown;
    const load = async (): Promise<void> => {
      const blob = await (await client.threads.attachment(threadId, id, { signal })).blob();
      if (signal.aborted) return;
      const made = URL.createObjectURL(blob);
      signal.addEventListener("abort", () => URL.revokeObjectURL(made));
      setUrl(made);
    };
    load().catch(() => setUrl(undefined));
    return () => shown.abort();
  }, [threadId, id]);
  return url && <img src={url} alt={`Attached: ${name}`} onError={() => setUrl(undefined)} />;
}
