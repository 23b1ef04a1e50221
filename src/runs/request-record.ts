import { type EntryOf, isWrite, type LogEntry, writeIdOf } from "../core/log.ts";
import type { ListedWrite, Setup, Summary } from "../core/requests.ts";

interface RecordedWrite {
  intent: EntryOf<"tool.started">;
  write: ListedWrite;
}

/** What a thread's log says about its requests to models, on all branches, and the writes that a summary must list. */
export class RequestRecord {
  readonly addenda = new Map<string, EntryOf<"addendum">>();
  readonly summaries = new Map<string, Summary>();
  readonly offeredTools = new Map<string, readonly string[]>();
  /** By call id. */
  readonly writes = new Map<string, RecordedWrite>();
  /** Roughly how many bytes this holds. */
  size = 0;
  /** The hashes of each expert's latest setup. */
  readonly #setups = new Map<string, string>();
  readonly #promptHashes = new Set<string>();

  /** `user` is who started the entry's run. */
  apply(entry: LogEntry, user = ""): void {
    switch (entry.type) {
      case "addendum": {
        // Tasks that run side by side may each add the same words.
        const earlier = this.addenda.get(entry.to)?.content;
        const contents = earlier?.includes(entry.content) ? [earlier] : [earlier ?? [], entry.content].flat();
        this.addenda.set(entry.to, { ...entry, content: contents.join("\n") });
        this.#count(entry);
        break;
      }
      case "summary":
        this.summaries.set(entry.through, entry);
        this.#count(entry);
        break;
      case "setup":
        this.#setups.set(entry.expert, entry.promptHash + entry.toolsHash);
        this.#promptHashes.add(entry.promptHash);
        break;
      case "tools.offered":
        this.offeredTools.set(entry.expert, entry.names);
        break;
      case "tool.started":
        if (isWrite(entry)) this.#addWrite(entry, user);
        break;
      case "tool.finished": {
        const { write } = this.writes.get(entry.callId) ?? {};
        if (write) write.outcome = entry.outcome;
        break;
      }
      case "write.settled":
        for (const { intent, write } of this.writes.values())
          if (write.outcome === "unknown" && writeIdOf(intent) === entry.writeId)
            write.settled = { happened: entry.happened, by: entry.by };
        break;
    }
  }

  /** Gives what the log still lacks of this setup, which is nothing if it is the expert's latest. */
  unlogged(setup: Setup): Setup | undefined {
    const { expert, promptHash, toolsHash } = setup;
    if (this.#setups.get(expert) === promptHash + toolsHash) return undefined;
    return this.#promptHashes.has(promptHash) ? { ...setup, prompt: undefined } : setup;
  }

  #addWrite(intent: EntryOf<"tool.started">, user: string): void {
    const { callId, time: startedAt, name, approvedBy } = intent;
    const write = { callId, startedAt, name, arguments: intent.arguments, user, approvedBy };
    this.writes.set(callId, { intent, write: { ...write, outcome: "running" } });
    this.#count(intent);
  }

  #count(entry: LogEntry): void {
    this.size += 2 * JSON.stringify(entry).length;
  }
}
