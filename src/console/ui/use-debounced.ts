import { useEffect, useState } from "react";

const PAUSE_MS = 250;

/** Gives `text` once the person has paused in typing it, so that not every key press makes a request. */
export function useDebounced(text: string): string {
  const [settled, setSettled] = useState(text);
  useEffect(() => {
    const timer = setTimeout(() => setSettled(text), PAUSE_MS);
    return () => clearTimeout(timer);
  }, [text]);
  return settled;
}
