import type { Client } from "../client.ts";
import { BelayError } from "../core/errors.ts";
import type { PendingInterrupt } from "../core/store.ts";
import { outcomeLine } from "./chat/run-printer.ts";
import { flagsOf, type ServiceFlags } from "./client.ts";
import { connect } from "./connect.ts";
import { progressOf, showQuestion } from "./questions.ts";
import { oneLine, out } from "./terminal.ts";

type Flags = ServiceFlags & { json?: boolean };

/** `belay inbox`. */
export async function inbox(flags: Flags): Promise<void> {
  const client = await connect(flags);
  if (flags.json) return out.json(await client.interrupts.list());
  const questions = await allQuestions(client, { answerable: true });
  const place = flagsOf(flags);
  if (questions.length === 0) out.line("Nothing is waiting for you.");
  for (const question of questions) {
    const { id, expert, user, threadId, createdAt, toolCall } = question;
    out.line(["cyan", id], "  ", ["dim", oneLine(`${expert} for ${user}, in ${threadId}, since ${createdAt}`)]);
    showQuestion(question, out);
    const how = toolCall ? `belay approve ${id}${place}, or deny` : `belay chat --thread ${threadId}${place}`;
    out.line(["dim", `  To answer: ${how}`], "\n");
  }
}

/** `belay approve` and `belay deny`. They wait until the run has ended or paused again. */
export async function decide(id: string, approved: boolean, flags: Flags & { reason?: string }): Promise<void> {
  const client = await connect(flags);
  const question = (await allQuestions(client, { answerable: false })).find((each) => each.id === id);
  if (!question) {
    throw new BelayError(
      "not_found",
      `no question "${id}" is waiting for you. It may have been settled; see belay inbox`,
    );
  }
  const { threadId, toolCall } = question;
  if (!toolCall) {
    throw new BelayError(
      "invalid_request",
      `${id} is not an approval. Answer it with: belay chat --thread ${threadId}`,
    );
  }
  const answers = { [id]: { approved, reason: flags.reason } };
  const reply = await client.resume(threadId, { answers });
  if (flags.json) return out.json(reply);

  const waiting = reply.interrupts.find((each) => each.id === id);
  const call = reply.toolCalls.find((each) => each.id === toolCall.id);
  if (waiting) out.line(`${progressOf(waiting)} ${toolCall.name} waits for the others.`);
  else if (call) out.line(...outcomeLine(call));
  else out.line(`Your answer is stored. ${toolCall.name} has no result yet, and the run is ${reply.status}.`);
  for (const { callId, reason } of reply.gaps) if (approved && callId === toolCall.id) out.line(oneLine(reason));
  if (reply.status === "completed" && reply.answer) out.line("\n", reply.answer);
  if (reply.error) out.line(["red", "Failed: "], reply.error.message);
  if (reply.interrupts.some((each) => each.id !== id)) out.line("The run waits for another answer; see belay inbox.");
}

async function allQuestions(client: Client, { answerable }: { answerable: boolean }): Promise<PendingInterrupt[]> {
  const questions: PendingInterrupt[] = [];
  for await (const question of client.interrupts.list({ limit: 1000, answerable })) questions.push(question);
  return questions;
}
