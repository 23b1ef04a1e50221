import type { StreamEvent } from "../../client.ts";
import { isSubAgentBranch, type Reply } from "../../core/events.ts";
import type { Outcome } from "../../core/message.ts";
import { encodeJson } from "../../util/json-text.ts";
import { aside, counted, oneLine, out, type Part } from "../terminal.ts";

const LINE_CHARS = 160;

/** How a call ended, in a line. */
export function outcomeLine(call: { name: string; outcome: Outcome; attempts: number; durationMs: number }): Part[] {
  const { name, outcome, attempts, durationMs } = call;
  const figures = [`${durationMs} ms`, ...(attempts > 1 ? [counted(attempts, "attempt")] : [])].join(", ");
  const style = outcome === "ok" ? "green" : outcome === "denied" || outcome === "cancelled" ? "yellow" : "red";
  return [
    [style, `${outcome === "ok" ? "✓" : "✗"} ${oneLine(name)} ${outcome}`],
    ["dim", ` (${figures})`],
  ];
}

/**
 * Prints a run as it happens. Text is streamed only to a terminal: in a file or a pipe, text that a retried step
 * withdraws could not be told from the answer, so there the answer alone is written, at the end.
 */
export class RunPrinter {
  /** The message that is being streamed. Those of parallel branches are printed when they are whole. */
  #live: { branch: string; text: string } | undefined;
  #isMidLine = false;

  show(event: StreamEvent): void {
    if (event.type === "reconnected") return;
    if (event.type === "reconnecting") {
      this.#live = undefined;
      this.#note(["yellow", "The connection was lost. The run goes on; reconnecting…"]);
      return;
    }
    const isForUser = !isSubAgentBranch(event.branch);
    const indent = isForUser ? "" : "  ";
    switch (event.type) {
      case "text.delta":
        if (isForUser && out.isTerminal) this.#stream(event.branch, event.text);
        break;
      case "text.reset":
        if (this.#live?.branch === event.branch) this.#withdraw();
        break;
      case "message":
        if (isForUser && out.isTerminal && event.message.role === "assistant") {
          this.#complete(event.branch, event.message.content);
        }
        break;
      case "tool.started":
        this.#note(indent, ["dim", oneLine(`→ ${event.name} ${encodeJson(event.arguments)}`, LINE_CHARS)]);
        break;
      case "tool.progress":
        if (event.message) this.#note(indent, ["dim", `  ${oneLine(event.message, LINE_CHARS)}`]);
        break;
      case "tool.finished":
        this.#note(indent, ...outcomeLine(event));
        break;
      case "run.finished":
        this.#finish(event);
    }
  }

  /** Leaves the line on which the terminal has echoed "^C". */
  breakLine(): void {
    if (this.#isMidLine) this.#endLine();
    else if (aside.isTerminal) aside.line();
  }

  #note(...parts: Part[]): void {
    this.#endLine();
    aside.line(...parts);
  }

  #stream(branch: string, text: string): void {
    this.#live ??= { branch, text: "" };
    if (this.#live.branch !== branch) return;
    this.#live.text += text;
    this.#write(text);
  }

  #withdraw(): void {
    this.#live = undefined;
    this.#note(["yellow", "(The text above was withdrawn.)"]);
  }

  #complete(branch: string, content: string): void {
    if (this.#live?.branch === branch && !content.startsWith(this.#live.text)) this.#withdraw();
    const own = this.#live?.branch === branch ? this.#live : undefined;
    if (own) this.#live = undefined;
    else this.#endLine();
    this.#write(content.slice(own?.text.length));
    this.#endLine();
  }

  #finish({ status, answer, gaps, error }: Reply): void {
    this.#endLine();
    if (!out.isTerminal && status === "completed" && answer) out.line(answer);
    if (status === "interrupted") return;
    for (const { kind, server, tool, reason } of gaps) {
      const subject = tool ?? server;
      const isNamed = !subject || reason.split(/[\s"]/).includes(subject);
      this.#note(["yellow", "Gap: "], oneLine(isNamed ? reason : `${subject}: ${reason}`));
      if (kind === "sign_in") this.#note(["dim", `To sign in, run: belay mcp login ${oneLine(server ?? "")}`]);
    }
    if (status === "cancelled") this.#note(["yellow", "Cancelled."]);
    if (error) this.#note(["red", "Failed: "], `${error.message} (${error.code})`);
  }

  #write(text: string): void {
    out.write(text);
    if (text) this.#isMidLine = !text.endsWith("\n");
  }

  #endLine(): void {
    if (this.#isMidLine) this.#write("\n");
  }
}
