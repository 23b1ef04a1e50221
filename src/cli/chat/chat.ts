import { text as readAll } from "node:stream/consumers";
import type { Client } from "../../client.ts";
import { BelayError, hasCode } from "../../core/errors.ts";
import type { Reply } from "../../core/events.ts";
import type { ExpertSummary } from "../../core/expert.ts";
import type { ThreadDetail } from "../../core/thread.ts";
import { newId } from "../../util/ids.ts";
import type { JsonObject } from "../../util/json.ts";
import { quoted } from "../../util/text.ts";
import { flagsOf, type ServiceFlags } from "../client.ts";
import { connect } from "../connect.ts";
import { INTERRUPTED } from "../lifetime.ts";
import { ask, Dismissed, isInteractive } from "../prompt.ts";
import { showQuestion } from "../questions.ts";
import { aside, oneLine, out, type Part, printError } from "../terminal.ts";
import { Conversation } from "./conversation.ts";
import { readAttachment, typedPath } from "./read-attachment.ts";

const EXIT_STATUS: Partial<Record<Reply["status"], number>> = { completed: 0, interrupted: 3, cancelled: INTERRUPTED };

interface ChatFlags extends ServiceFlags {
  thread?: string;
  attach?: string[];
  context?: JsonObject;
  json?: boolean;
}

/** `belay chat`. */
export async function chat(name: string | undefined, words: string[], flags: ChatFlags): Promise<void> {
  const { thread: threadId = newId("thread"), context, json = false } = flags;
  const canAsk = isInteractive() && !json && !words.includes("-");
  const attachments = await Promise.all((flags.attach ?? []).map(readAttachment));
  const message = words.length === 0 && canAsk ? undefined : await messageIn(words, attachments.length > 0);
  const client = await connect(flags, { startsThreads: true });
  const thread = flags.thread === undefined ? undefined : await findThread(client, threadId);
  const expert = await chooseExpert(client, name ?? thread?.expert, canAsk).catch(ifDismissed);
  if (!expert) return;

  const place = flagsOf(flags);
  const conversation = new Conversation(client, {
    expert: expert.name,
    threadId,
    context,
    shown: !json,
    canAsk,
    place,
  });
  conversation.attachments.push(...attachments);
  const again = `belay chat --thread ${threadId}${place}`;
  if (message === undefined) {
    aside.line(["bold", expert.nickname ?? expert.name], expert.description && `: ${oneLine(expert.description)}`);
    aside.line(["dim", "/attach <file> adds a file. Ctrl-C cancels a run. Ctrl-D leaves."]);
    await converse(conversation, thread, () => findThread(client, threadId)).catch(ifDismissed);
    if (await findThread(client, threadId).catch(() => {})) aside.line(["dim", `To go on: ${again}`]);
    return;
  }

  if (thread && !(await conversation.maySend(thread).catch(ifDismissed))) {
    process.exitCode = EXIT_STATUS.interrupted;
    return;
  }
  let reply = await conversation.send(message);
  if (reply.status === "interrupted" && canAsk) {
    reply = (await conversation.settle(reply.interrupts, reply.runId).catch(ifDismissed)) ?? reply;
  }
  process.exitCode = EXIT_STATUS[reply.status] ?? 1;
  if (json) out.json(reply);
  else if (reply.status === "interrupted") {
    if (!canAsk) for (const question of reply.interrupts) showQuestion(question);
    aside.line(`The run waits for an answer. Give it in the console, or at a terminal with: ${again}`);
    for (const { id, toolCall } of reply.interrupts)
      if (toolCall) aside.line(`To approve ${toolCall.name}: belay approve ${id}${place}`);
  }
}

/** Ends only by throwing: `Dismissed`, when the person leaves. */
async function converse(
  conversation: Conversation,
  thread: ThreadDetail | undefined,
  readThread: () => Promise<ThreadDetail | undefined>,
): Promise<never> {
  const goOnAfter = (error: unknown): void => {
    if (error instanceof Dismissed) throw error;
    printError(error);
  };
  const send = async (message: string): Promise<void> => {
    const now = await readThread();
    if (now && !(await conversation.maySend(now))) return;
    const reply = await conversation.send(message);
    if (reply.status === "interrupted") await conversation.settle(reply.interrupts, reply.runId);
  };
  const attach = async (path: string | undefined): Promise<void> => {
    if (!path) throw new BelayError("invalid_request", "name the file, as in /attach error.log");
    conversation.attachments.push(await readAttachment(typedPath(path)));
  };
  const [open] = thread?.openRuns ?? [];
  if (open && thread?.interrupts.length) await conversation.settle(thread.interrupts, open.id).catch(goOnAfter);
  for (const history: string[] = []; ; ) {
    aside.line();
    const names = conversation.attachments.map(({ name }) => oneLine(name)).join(", ");
    if (names) aside.line(["dim", `Attached to your next message: ${names} (/detach takes them off)`]);
    const message = await ask([["cyan", "> "]], history);
    if (/^\/?(exit|quit)$/i.test(message)) throw new Dismissed("end");
    const [isAttach, path] = /^\/attach(?:\s+(.+))?$/.exec(message) ?? [];
    if (isAttach) await attach(path).catch(goOnAfter);
    else if (message === "/detach") conversation.attachments.length = 0;
    else if (message) await send(message).catch(goOnAfter);
  }
}

function ifDismissed(error: unknown): undefined {
  if (!(error instanceof Dismissed)) throw error;
}

/** Standard input is read only if asked for or needed, since a script may have inherited one that never ends. */
async function messageIn(words: string[], mayBeEmpty: boolean): Promise<string> {
  const given = words.length > 0 || process.stdin.isTTY ? words : ["-"];
  const input = given.includes("-") ? await readAll(process.stdin) : "";
  const message = given.map((word) => (word === "-" ? `\n${input}\n` : word)).join(" ");
  if (message.trim() || mayBeEmpty) return message.trim();
  throw new BelayError("invalid_request", "there is no message: give it after the expert's name, or on standard input");
}

function findThread(client: Client, id: string): Promise<ThreadDetail | undefined> {
  return client.threads.get(id).catch((error: unknown) => {
    if (hasCode(error, "not_found")) return undefined;
    throw error;
  });
}

async function chooseExpert(client: Client, name: string | undefined, canAsk: boolean): Promise<ExpertSummary> {
  const { experts } = await client.experts.list();
  const names = quoted(experts.map((expert) => expert.name));
  const chosen = name === undefined && experts.length === 1 ? experts[0] : experts.find((each) => each.name === name);
  if (chosen) return chosen;
  if (name !== undefined) throw new BelayError("not_found", `there is no expert "${name}"; there are ${names}`);
  if (experts.length === 0) throw new BelayError("not_found", 'there is no expert for you; "belay new" makes one');
  if (!canAsk) throw new BelayError("invalid_request", `say which expert to ask; there are ${names}`);

  aside.table(
    experts.map(({ name, description }, i): Part[] => [`${i + 1}`, ["bold", name], oneLine(description, 80)]),
  );
  for (;;) {
    const answer = await ask(["Which expert? "]);
    const picked = experts.find((expert) => expert.name === answer) ?? experts[Number(answer) - 1];
    if (picked) return picked;
  }
}
