import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { aside, type Part } from "./terminal.ts";

/** Lines that come closer together than this were pasted, and make one answer. */
const PASTE_MS = 20;
const DRAIN_MS = 50;

/** The person left a prompt without answering: with Ctrl-C (`cancel`), or with Ctrl-D (`end`). */
export class Dismissed extends Error {
  constructor(readonly how: "cancel" | "end") {
    super("the prompt was dismissed");
  }
}

/** Whether there is a person who can see a question and answer it. */
export function isInteractive(): boolean {
  return process.stdin.isTTY === true && aside.isTerminal;
}

/** Throws away what has been typed so far, so that it cannot pass for the answer to a question not yet seen. */
export async function discardTypedAhead(): Promise<void> {
  process.stdin.setRawMode(true).resume();
  await sleep(DRAIN_MS);
  process.stdin.setRawMode(false).pause();
}

/** Reads one answer, with line editing. `history` is offered on the arrow keys, and added to. Throws `Dismissed`. */
export function ask(prompt: Part[], history: string[] = []): Promise<string> {
  if (process.stdin.readableEnded) return Promise.reject(new Dismissed("end"));
  const reader = createInterface({ input: process.stdin, output: process.stderr, history });
  const lines: string[] = [];
  let timer: NodeJS.Timeout | undefined;
  let how: Dismissed["how"] = "end";
  return new Promise((resolve, reject) => {
    reader.on("line", (line) => {
      lines.push(line);
      clearTimeout(timer);
      timer = setTimeout(() => reader.close(), PASTE_MS);
    });
    reader.on("SIGINT", () => {
      // As in a shell, Ctrl-C first clears what has been typed.
      if (reader.line) {
        reader.write(null, { ctrl: true, name: "e" });
        reader.write(null, { ctrl: true, name: "u" });
      } else {
        how = "cancel";
        reader.close();
      }
    });
    reader.on("close", () => {
      if (lines.length === 0 || reader.line) aside.line();
      if (lines.length === 0) reject(new Dismissed(how));
      else resolve([...lines, reader.line].join("\n").trim());
    });
    reader.setPrompt(aside.paint(...prompt));
    reader.prompt();
  });
}
