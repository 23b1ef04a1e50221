import { type Interrupt, type Reply, replyIn } from "../../core/events.ts";
import type { JsonObject } from "../../util/json.ts";
import { interruptible } from "../lifetime.ts";
import { Dismissed } from "../prompt.ts";
import { answerTo } from "../questions.ts";
import { aside, printError } from "../terminal.ts";
import type { Client } from "./client.ts";
import { RunPrinter } from "./run-printer.ts";

interface Options {
  expert: string;
  threadId: string;
  context?: JsonObject;
  /** Whether runs are printed as they happen. */
  shown: boolean;
}

/** One thread with one expert. */
export class Conversation {
  readonly #thread: string;

  constructor(
    private readonly client: Client,
    private readonly options: Options,
  ) {
    this.#thread = `/threads/${encodeURIComponent(options.threadId)}`;
  }

  /** Follows the message's run until it ends or pauses. */
  send(message: string): Promise<Reply> {
    const { expert, threadId, context } = this.options;
    return this.#follow(`/experts/${encodeURIComponent(expert)}/chat`, { message, threadId, context });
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
      await this.client.cancel(this.options.threadId, runId);
      aside.line(["yellow", "Cancelled."]);
      return this.client.json(`/runs/${runId}`);
    }
    const reply = await this.#follow(`${this.#thread}/resume`, { answers });
    return reply.status === "interrupted" ? this.settle(reply.interrupts, runId) : reply;
  }

  #follow(path: string, body: JsonObject): Promise<Reply> {
    return interruptible(async (signal) => {
      const printer = this.options.shown ? new RunPrinter() : undefined;
      const { runId, events } = await this.client.run(path, body);
      const cancel = (): void => {
        printer?.breakLine();
        this.client.cancel(this.options.threadId, runId).catch(printError);
      };
      if (signal.aborted) cancel();
      signal.addEventListener("abort", cancel);
      for await (const event of events) {
        printer?.show(event);
        if (event.type === "run.finished") return replyIn(event);
      }
      return this.client.json<Reply>(`/runs/${runId}`);
    });
  }
}
