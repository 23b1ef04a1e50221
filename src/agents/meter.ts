import { checkBudget } from "../core/budget-check.ts";
import type { RunContext } from "../core/context.ts";
import { hasCode } from "../core/errors.ts";
import { type AssistantMessage, callsOf } from "../core/message.ts";
import type { Model, ModelEvent, ModelRequest, UnansweredReply } from "../core/model.ts";
import { BUDGETS, MODEL_CALLS, SPEND } from "../core/ports.ts";
import { type Budgets, type Reservation, type SpendJournal, spendOf, today, usageFor } from "../core/spend.ts";
import { estimatedUsage, estimateTokens, IMAGE_BYTES, NO_USAGE, type Usage, withCost } from "../core/usage.ts";
import { newId } from "../util/ids.ts";
import { encodeJson } from "../util/json-text.ts";
import { jsonBytes, messageBytes, toolBytes } from "./context/sizes.ts";

/** What is reserved for the answer of a model that has no `maxOutputTokens`. */
const DEFAULT_OUTPUT_TOKENS = 1000;

/** Works like `model.stream`. It reserves spend before each request to a provider, and logs what each one used. */
export async function* metered(model: Model, request: ModelRequest, ctx: RunContext): AsyncGenerator<ModelEvent> {
  const meter = new Meter(await SPEND.of(ctx)(), BUDGETS.find(ctx));
  if (!model.billing) return yield* meter.attempt(model, request, bytesOf(request));
  const signal = AbortSignal.any([request.signal ?? ctx.signal, meter.refusal.signal]);
  for await (const event of model.stream({ ...request, signal, meter: meter.attempt.bind(meter) })) {
    // Offline mode, or a cache around a model, answers without asking a provider.
    if (event.type === "done" && !meter.hasLoggedAnswer) MODEL_CALLS.of(ctx).logUsage(event.model, event.usage);
    yield event;
  }
}

class Meter {
  /** Aborts when a reservation fails. A model's wrappers then pass that error on, and neither retry nor fall back. */
  readonly refusal = new AbortController();
  hasLoggedAnswer = false;

  constructor(
    private readonly journal: SpendJournal,
    private readonly budgets: Budgets | undefined,
  ) {}

  async *attempt(model: Model, request: ModelRequest, inputBytes: number): AsyncGenerator<ModelEvent> {
    const reservation = this.#reservationFor(model, inputBytes);
    await this.#reserve(reservation).catch((error: unknown) => {
      if (hasCode(error, "budget_exceeded")) this.journal.stop.error = error;
      this.refusal.abort(error);
      throw error;
    });
    let text = "";
    let failure: unknown;
    let isAnswered = false;
    let unanswered: UnansweredReply | undefined;
    const onUnanswered = (reply: UnansweredReply): void => {
      unanswered = reply;
    };
    try {
      for await (const event of model.stream({ ...request, onUnanswered })) {
        if (event.type !== "done") {
          if (event.type === "text") text += event.text;
          yield event;
          continue;
        }
        const fact = usageFor(
          reservation,
          completed(event.usage, reservation, () => estimateTokens(writtenBytes(event.message))),
        );
        isAnswered = this.hasLoggedAnswer = true;
        await this.journal.log({ ...fact, model: event.model });
        yield { ...event, usage: fact.usage };
        return;
      }
    } catch (error) {
      failure = error;
      throw error;
    } finally {
      if (!isAnswered) {
        if (text || request.signal?.aborted) unanswered ??= { usage: NO_USAGE, writtenBytes: Buffer.byteLength(text) };
        await this.journal.log({ ...usageFor(reservation, usageOf(failure, unanswered, reservation)), failed: true });
      }
    }
  }

  #reservationFor({ name, price, maxOutputTokens = DEFAULT_OUTPUT_TOKENS }: Model, inputBytes: number): Reservation {
    const estimate = withCost(estimatedUsage(estimateTokens(inputBytes), maxOutputTokens), price);
    const budget = this.budgets?.tenantPerDay;
    const day = budget && { date: today(), budget };
    return { type: "model.started", id: newId("spend"), model: name, estimate, price, day };
  }

  async #reserve(reservation: Reservation): Promise<void> {
    const { journal, budgets } = this;
    // With only a price there is nothing to refuse, so the request need not wait for the store.
    if (!budgets) return void journal.log(reservation);
    // A caller that went on after a refusal, as one does after a sub-agent's failure, must stop too.
    if (journal.stop.error) throw journal.stop.error;
    await journal.reserve(reservation, (used) => checkBudget("run", budgets.run ?? {}, spendOf(used), reservation));
  }
}

/** The usage that a model reported, with estimates for the counts that it left out or garbled. */
function completed(reported: Usage | undefined, { estimate }: Reservation, estimateOutput: () => number): Usage {
  const isCount = ([, value]: [string, unknown]): boolean => typeof value === "number" && value > 0 && value < Infinity;
  const counts: Partial<Usage> = Object.fromEntries(Object.entries(reported ?? {}).filter(isCount));
  const { inputTokens = estimate.inputTokens, outputTokens = estimateOutput() } = counts;
  const estimatedTokens = (counts.inputTokens ? 0 : inputTokens) + (counts.outputTokens ? 0 : outputTokens);
  return { ...counts, inputTokens, outputTokens, ...(estimatedTokens > 0 && { estimatedTokens }) };
}

/**
 * What a request that gave no answer is taken to have used. Providers charge nothing for an error, but they do charge for
 * a reply that is cut off or is of no use, such as one whose reasoning took all of `maxOutputTokens`.
 */
function usageOf(failure: unknown, reply: UnansweredReply | undefined, reservation: Reservation): Usage {
  const isOfNoUse = hasCode(failure, "model_refused") && failure.details.status === undefined;
  if (!reply && !isOfNoUse) return NO_USAGE;
  const least = isOfNoUse ? reservation.estimate.outputTokens : 0;
  return completed(reply?.usage, reservation, () => Math.max(least, estimateTokens(reply?.writtenBytes ?? 0)));
}

/** The size of a request to a model of the user's own, whose format Belay does not know. */
function bytesOf({ system = "", messages, tools = [], responseSchema }: ModelRequest): number {
  const images = messages.flatMap((message) => (message.role === "tool" && message.images) || []);
  return jsonBytes([system, responseSchema]) + toolBytes(tools) + messageBytes(messages) + images.length * IMAGE_BYTES;
}

function writtenBytes(message: AssistantMessage): number {
  const calls = callsOf(message).map((call) => call.name + (call.malformed ?? encodeJson(call.arguments)));
  return Buffer.byteLength(message.content + calls.join(""));
}
