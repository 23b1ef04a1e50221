import type { RunContext } from "../../core/context.ts";
import { type Gap, isOutage } from "../../core/gap.ts";
import type { Message } from "../../core/message.ts";
import type { ModelCall } from "../../core/middleware.ts";
import { REQUESTS } from "../../core/ports.ts";
import type { Addendum, RequestJournal } from "../../core/requests.ts";
import { PrefixCache } from "../../models/prefix-cache.ts";
import { describeGaps, gapLine } from "./describe-gaps.ts";

/** The model is told the time again once what it last heard is this old. */
const STALE_MS = 60_000;

/** The messages with what was added to them earlier, and what the model knows from that. */
interface Annotated {
  addenda: RequestJournal["addenda"];
  messages: readonly Message[];
  /** The id of the last logged message, and how many messages follow it. */
  lastId: string;
  distance: number;
  toldTimeAt: string;
  latest?: Addendum & { runId: string };
}

/**
 * Tells the model the time, the gaps and `advice` within the newest message, as far as it has not been told already.
 * The words are logged before they are sent, so every later request has them in the same place. The time of a user's
 * message needs no entry, since the message has it, and so most turns log nothing here.
 */
export async function withNews(call: ModelCall, advice: string | undefined, ctx: RunContext): Promise<ModelCall> {
  const journal = REQUESTS.of(ctx);
  const annotated = annotate(call.messages, journal, ctx);
  const news = newsFor(annotated, call, advice, ctx.runId);
  if (!news) return { ...call, messages: annotated.messages };
  // Belay's words must not pass for the model's own. This happens when one expert follows another.
  if ((call.messages.at(-1)?.role ?? "assistant") === "assistant")
    return { ...call, messages: annotated.messages, system: [call.system, news.content].filter(Boolean).join("\n\n") };
  await journal.record(news);
  return { ...call, messages: annotate(call.messages, journal, ctx).messages };
}

function newsFor(
  annotated: Annotated,
  { gaps = [], tools = [] }: ModelCall,
  advice: string | undefined,
  runId: string,
): Addendum | undefined {
  const { toldTimeAt, latest } = annotated;
  // A new run says again what is still so, since its answer has to mention it.
  const known = latest?.runId === runId ? latest : undefined;
  const told = new Set(known?.told);
  const isDown = (gap: Gap): gap is Gap & { server: string } => isOutage(gap) && !!gap.server;
  const down = new Set(gaps.filter(isDown).map(({ server }) => server));
  const fresh = gaps.filter((gap) => (isDown(gap) ? !known?.down.includes(gap.server) : !told.has(gapLine(gap))));
  // Another expert may have found a server down that this one does not use, and so knows nothing about.
  const isUsed = (server: string): boolean => tools.some((tool) => "server" in tool && tool.server === server);
  const back = latest?.down.filter((server) => !down.has(server) && isUsed(server)) ?? [];
  const remarks = [
    describeGaps(fresh),
    ...back.map((server) => `Server ${server} is up again.`),
    advice && !told.has(advice) ? advice : "",
  ].filter(Boolean);
  if (remarks.length === 0 && Date.now() - Date.parse(toldTimeAt) < STALE_MS) return undefined;

  for (const gap of fresh) if (!isDown(gap)) told.add(gapLine(gap));
  if (advice) told.add(advice);
  for (const server of latest?.down ?? []) if (!back.includes(server)) down.add(server);
  const content = marked([timeOf(new Date()), ...remarks].join("\n"));
  return { type: "addendum", to: newestOf(annotated), content, down: [...down], told: [...told] };
}

const annotations = new PrefixCache<Annotated>();

function annotate(messages: readonly Message[], { addenda }: RequestJournal, ctx: RunContext): Annotated {
  const none = { addenda, messages: [], lastId: `${ctx.runId} ${ctx.branch}`, distance: 0, toldTimeAt: "" };
  return annotations.update(messages, (added, earlier) => {
    // Threads may begin with the same constant messages, and another task may since have added to the newest of them.
    const late = earlier && addenda.get(newestOf(earlier));
    return earlier?.addenda === addenda && (!late || late === earlier.latest)
      ? extended(earlier, added)
      : extended(none, messages);
  });
}

function extended(earlier: Annotated, added: readonly Message[]): Annotated {
  const annotated = { ...earlier, messages: [...earlier.messages] };
  for (const [at, message] of added.entries()) {
    const { id, role, createdAt } = message;
    annotated.lastId = id ?? annotated.lastId;
    annotated.distance = id ? 0 : annotated.distance + 1;
    const logged = annotated.addenda.get(newestOf(annotated));
    // Of messages that were logged together, such as a history that a client sent, only the last was written then.
    const time = role === "user" && createdAt !== added[at + 1]?.createdAt ? createdAt : undefined;
    annotated.toldTimeAt = logged?.time ?? time ?? annotated.toldTimeAt;
    annotated.latest = logged ?? annotated.latest;
    annotated.messages.push(time || logged ? withAddendum(message, time, logged?.content) : message);
  }
  return annotated;
}

/** What the newest message goes by in `Addendum.to`. */
function newestOf({ lastId, distance }: Annotated): string {
  return distance > 0 ? `${lastId}+${distance}` : lastId;
}

/** Each message keeps one copy, so that its encoding stays cached. */
const copies = new WeakMap<Message, { time?: string; logged?: string; copy: Message }>();

function withAddendum(message: Message, time: string | undefined, logged: string | undefined): Message {
  const known = copies.get(message);
  if (known && known.time === time && known.logged === logged) return known.copy;
  // A node may give its message a time in any form.
  const date = new Date(time ?? Number.NaN);
  const addendum = [!Number.isNaN(date.getTime()) && marked(timeOf(date)), logged].filter(Boolean).join("\n");
  const copy = { ...message, addendum };
  if (Object.isFrozen(message)) copies.set(message, { time, logged, copy: Object.freeze(copy) });
  return copy;
}

function timeOf(date: Date): string {
  return `It is ${date.toUTCString().slice(0, 3)} ${date.toISOString().slice(0, 19).replace("T", " ")} UTC.`;
}

function marked(remarks: string): string {
  return `[Belay: ${remarks}]`;
}
