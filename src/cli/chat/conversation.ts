import type { Client, RunStream } from "../../client.ts";
import type { Interrupt, Reply } from "../../core/events.ts";
import type { ThreadDetail } from "../../core/thread.ts";
import type { Upload } from "../../host/read-upload.ts";
import type { JsonObject } from "../../util/json.ts";
import { interruptible } from "../lifetime.ts";
import { ask, Dismissed } from "../prompt.ts";
import { answerTo, progressOf, YES } from "../questions.ts";
import { aside, oneLine, printError } from "../terminal.ts";
import { RunPrinter } from "./run-printer.ts";

interface Options {
  expert: string;
  threadId: string;
  context?: JsonObject;
  /** Whether runs are printed as they happen. */
  shown: boolean;
  /** Whether there is a person at the terminal. */
  canAsk: boolean;
  /** The flags with which a further command reaches the same service. */
  place: string;
}

/** One thread with one expert. */
export class Conversation {
  /** The files that go with the next message. They stay until the service has taken it. */
  readonly attachments: Upload[] = [];

  constructor(
    private readonly client: Client,
    private readonly options: Options,
  ) {}

  /** Says what a message would do to the questions that wait in the thread. A person at the terminal can hold it back. */
  async maySend({ interrupts, shared }: ThreadDetail): Promise<boolean> {
    const { canAsk, place, threadId } = this.options;
    for (const { id, text, toolCall } of interrupts) {
      const subject = toolCall
        ? `the call of ${toolCall.name} that waits for approval`
        : `the question "${oneLine(text, 80)}"`;
      const effect = shared ? "waits behind" : toolCall ? "denies" : "withdraws";
      const instead = toolCall
        ? `To approve a call: belay approve ${id}`
        : `To answer one: belay chat --thread ${threadId}`;
      aside.line(["yellow", `A message is not an answer. This one ${effect} ${subject}.`], ` ${instead}${place}`);
    }
    if (interrupts.length === 0 || shared || !canAsk) return true;
    return YES.test(await ask(["Send it all the same? ", ["dim", "[y/N] "]]));
  }

  /** Follows the message's run until it ends or pauses. */
  send(message: string): Promise<Reply> {
    const { expert, threadId, context } = this.options;
    const attachments = this.attachments.length > 0 ? [...this.attachments] : undefined;
    return this.#follow(async () => {
      const run = await this.client.stream(expert, { message, attachments, threadId, context });
      this.attachments.length = 0;
      return run;
    });
  }

  /**
   * Puts a paused run's questions to the person, and any that follow. Ctrl-C cancels the run; after Ctrl-D, which is
   * thrown as `Dismissed`, it stays paused.
   */
  async settle(questions: Interrupt[], runId: string): Promise<Reply> {
    const answers: JsonObject = {};
    try {
      for (const question of questions) answers[question.id] = await answerTo(question);
    } catch (error) {
      if (!(error instanceof Dismissed && error.how === "cancel")) throw error;
      await this.client.threads.cancel(this.options.threadId, { runId });
      aside.line(["yellow", "Cancelled."]);
      return this.client.runs.get(runId);
    }
    const reply = await this.#follow(() => this.client.streamResume(this.options.threadId, { answers }));
    const next = reply.interrupts.filter(({ id }) => !(id in answers));
    for (const question of reply.interrupts) if (question.id in answers) aside.line(progressOf(question));
    return reply.status === "interrupted" && next.length > 0 ? this.settle(next, runId) : reply;
  }

  #follow(open: () => Promise<RunStream>): Promise<Reply> {
    return interruptible(async (signal) => {
      const printer = this.options.shown ? new RunPrinter() : undefined;
      const stream = await open();
      const cancel = (): void => {
        printer?.breakLine();
        this.client.threads.cancel(this.options.threadId, { runId: stream.runId }).catch(printError);
      };
      if (signal.aborted) cancel();
      signal.addEventListener("abort", cancel);
      for await (const event of stream) printer?.show(event);
      return stream.reply();
    });
  }
}
