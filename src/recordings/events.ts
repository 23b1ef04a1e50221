import { BelayError } from "../core/errors.ts";
import { MAIN_BRANCH } from "../core/events.ts";
import { type EntryOf, isWrite, type LogEntry, type ThreadKey, writeIdOf } from "../core/log.ts";
import { type Attachment, attachmentsOf, callsOf, type Message, messagesOf, type ToolCall } from "../core/message.ts";
import type { Setup } from "../core/requests.ts";
import type { Store } from "../core/store.ts";
import { readWhole } from "../log/large-fields.ts";
import type { EventOf, RecordedEvent } from "./format.ts";
import type { Redactor } from "./secrets.ts";

/** How many entries are in memory at once. Their large fields are read for one entry at a time. */
const PAGE = 50;

/** Reads a thread's log as the events of a recording, with no secret in them. */
export async function* eventsOf(store: Store, key: ThreadKey, hide: Redactor): AsyncGenerator<RecordedEvent> {
  const translator = new Translator(store, key, hide);
  const firstId = async (): Promise<string | undefined> => (await store.read(key, { limit: 1 }))[0]?.runId;
  const before = await firstId();
  for (let after = 0, isWhole = false; !isWhole; ) {
    const page = await store.read(key, { after, limit: PAGE });
    // Otherwise a part of the thread would pass for all of it, or another thread with the same id for its rest.
    if (before === undefined || before !== (await firstId()))
      throw new BelayError("not_found", `the thread "${key.threadId}" was deleted during its export`);
    for (const entry of page) {
      const event = await translator.eventOf(entry);
      if (event) yield event;
    }
    after += PAGE;
    isWhole = page.length < PAGE;
  }
  yield* translator.unfinishedCalls();
}

/** Turns entries into events. It remembers only what is still open, and the hashes and places of prompts. */
class Translator {
  readonly #sent = new Map<string, EntryOf<"tool.started">>();
  readonly #expiries = new Map<string, string>();
  /** The runs that have not yet taken a step. Their messages are their input, which their request has already. */
  readonly #notBegun = new Set<string>();
  readonly #setups = new Map<string, Pick<Setup, "promptHash" | "toolsHash">>();
  /** The `seq` of the entry that has each prompt, by its hash. */
  readonly #prompts = new Map<string, number>();

  constructor(
    private readonly store: Store,
    private readonly key: ThreadKey,
    private readonly hide: Redactor,
  ) {}

  async eventOf(entry: LogEntry): Promise<RecordedEvent | undefined> {
    const { hide } = this;
    const { time } = entry;
    const place = placeOf(entry);
    switch (entry.type) {
      case "run.accepted": {
        this.#notBegun.add(entry.runId);
        const whole = await readWhole(this.store, this.key, entry, ["input", "context"]);
        const { expert, user, roles, trigger, context, input } = whole;
        const messages = await Promise.all(messagesOf(input).map((message) => this.#message(message, entry.runId)));
        return { type: "request", ...place, expert, user, roles, trigger, context: hide.json(context), messages };
      }
      case "run.extended":
        return { type: "addition", time, runId: entry.run, text: hide.text(entry.text) };
      case "run.started":
        return entry.reason === "start" ? { type: "start", ...place } : undefined;
      case "step":
        this.#notBegun.delete(entry.runId);
        return undefined;
      case "note": {
        const { message } = entry;
        const author = (message.role === "user" && message.author) || "";
        return { type: "note", time, author, text: hide.text(message.content) };
      }
      case "setup":
        return this.#setup(entry);
      case "message": {
        const { role, content } = entry.message;
        if (role === "tool" || this.#notBegun.has(entry.runId)) return undefined;
        const calls = callsOf(entry.message).map((call) => this.#toolCall(call));
        return { type: "message", ...place, role, text: hide.text(content), toolCalls: calls[0] && calls };
      }
      case "tool.started":
        this.#sent.set(entry.callId, entry);
        return undefined;
      case "tool.finished": {
        const whole = await readWhole(this.store, this.key, entry, ["text", "data", "images"]);
        const { outcome, text, cause, data, images, effects, attempts, durationMs } = whole;
        const updates = effects && { ...effects, updates: hide.json(effects.updates) };
        const content = { text: hide.text(text), cause: hide.json(cause), data: hide.json(data), images };
        return { ...this.#call(entry), result: { outcome, ...content, effects: updates, attempts, durationMs } };
      }
      case "interrupt": {
        const { id, text, role, toolCall, expiresAt } = entry.interrupt;
        if (expiresAt) this.#expiries.set(id, expiresAt);
        const about = toolCall && this.#toolCall(toolCall);
        return { type: "question", ...place, id, text: hide.text(text), role, toolCall: about };
      }
      case "approval":
      case "answer": {
        const { interruptId: questionId, answer, by } = entry;
        const expired = (by === null && time >= (this.#expiries.get(questionId) ?? "never")) || undefined;
        if (entry.type === "answer") this.#expiries.delete(questionId);
        return { type: "answer", ...place, questionId, answer: hide.json(answer), by, expired };
      }
      case "gap":
        return { type: "gap", ...place, gap: { ...entry.gap, reason: hide.text(entry.gap.reason) } };
      case "summary":
        return { type: "summary", ...place, text: hide.text(entry.content) };
      case "run.finished": {
        const { status, error, usage } = entry;
        if (status === "interrupted") return undefined;
        this.#notBegun.delete(entry.runId);
        return {
          type: "end",
          ...place,
          status,
          error: error && { ...error, message: hide.text(error.message) },
          usage,
        };
      }
      case "write.settled": {
        const { writeId, happened, note, by } = entry;
        return { type: "settled", time, writeId, happened, note: hide.json(note), by };
      }
      default:
        return undefined;
    }
  }

  unfinishedCalls(): EventOf<"call">[] {
    return [...this.#sent.values()].map((intent) => this.#call(intent));
  }

  #call(entry: EntryOf<"tool.started" | "tool.finished">): EventOf<"call"> {
    const { callId: id, server } = entry;
    const intent = this.#sent.get(id);
    this.#sent.delete(id);
    const writeId = intent && isWrite(intent) ? writeIdOf(intent) : undefined;
    const call = this.#toolCall({ ...entry, id });
    return { type: "call", ...placeOf(entry), ...call, server, approvedBy: intent?.approvedBy, writeId };
  }

  #toolCall({ id, name, arguments: args }: ToolCall): ToolCall {
    return { id, name, arguments: this.hide.json(args) };
  }

  /** Leaves out what belongs to this one thread or to one provider, such as the message's id and signed reasoning. */
  async #message(message: Message, runId: string): Promise<EventOf<"request">["messages"][number]> {
    const content = this.hide.text(message.content);
    if (message.role === "tool")
      return { role: "tool", toolCallId: message.toolCallId, outcome: message.outcome, content };
    if (attachmentsOf(message).length > 0)
      return { role: "user", content, attachments: await this.#attachments(message, runId) };
    const calls = callsOf(message).map((call) => ({ ...this.#toolCall(call) }));
    return calls.length > 0 ? { role: "assistant", content, toolCalls: calls } : { role: message.role, content };
  }

  /** A recording has the content of each file in its message, as the input had. */
  async #attachments(message: Message, runId: string): Promise<Attachment[]> {
    const { store, key, hide } = this;
    const entries = (await store.read(key, { runId, type: "attachment" })).filter(
      (entry) => entry.type === "attachment",
    );
    const files = attachmentsOf(message).map(async ({ id, name, mimeType, size }) => {
      const entry = entries.find((each) => each.id === id);
      const { text, images } = entry ? await readWhole(store, key, entry, ["text", "images"]) : {};
      return { id, name: hide.text(name), mimeType, size, text: text && hide.text(text), base64: images?.[0]?.base64 };
    });
    return Promise.all(files);
  }

  async #setup(entry: EntryOf<"setup">): Promise<EventOf<"setup">> {
    const { store, key, hide } = this;
    const { expert, promptHash, toolsHash } = entry;
    const before = this.#setups.get(expert);
    this.#setups.set(expert, { promptHash, toolsHash });
    if (entry.prompt !== undefined) this.#prompts.set(promptHash, entry.seq);
    const seq = before?.promptHash === promptHash ? undefined : this.#prompts.get(promptHash);
    const [first] = seq ? await store.read(key, { after: seq - 1, limit: 1 }) : [];
    const tools = before?.toolsHash === toolsHash ? undefined : await store.toolList(key.tenant, toolsHash);
    return {
      type: "setup",
      ...placeOf(entry),
      expert,
      prompt: first?.type === "setup" ? hide.json(first.prompt) : undefined,
      tools: tools?.map((tool) => ({
        ...tool,
        description: hide.text(tool.description),
        parameters: hide.json(tool.parameters),
        serverInstructions: hide.json(tool.serverInstructions),
      })),
    };
  }
}

function placeOf({ time, runId, branch }: LogEntry): { time: string; runId: string; branch?: string } {
  return { time, runId, branch: branch === MAIN_BRANCH ? undefined : branch };
}
