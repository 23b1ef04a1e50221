import { type ReactNode, useState } from "react";
import { IconButton } from "./icon.tsx";

export function CopyButton({ text, label, disabled }: { text: string; label: string; disabled?: boolean }): ReactNode {
  const [result, setResult] = useState<"Copied" | "Not copied">();
  const onClick = async (): Promise<void> => {
    setResult((await copy(text)) ? "Copied" : "Not copied");
    setTimeout(() => setResult(undefined), 1500);
  };
  const icon = result === "Copied" ? "check" : "copy";
  return (
    <IconButton icon={icon} label={label} className="small" disabled={disabled} onClick={onClick}>
      {result && <span role="status">{result}</span>}
    </IconButton>
  );
}

async function copy(text: string): Promise<boolean> {
  try {
    await navigator.clipboard.writeText(text);
    return true;
  } catch {
    // A page that is served over plain HTTP has no clipboard API.
    const write = (event: ClipboardEvent): void => {
      event.clipboardData?.setData("text/plain", text);
      event.preventDefault();
    };
    document.addEventListener("copy", write);
    const isCopied = document.execCommand("copy");
    document.removeEventListener("copy", write);
    return isCopied;
  }
}
