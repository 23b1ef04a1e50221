import { LRUCache } from "lru-cache";
import { BelayError, hasCode } from "../../core/errors.ts";
import type { Gap } from "../../core/gap.ts";
import type { Message } from "../../core/message.ts";
import { defineModel, type Model, type ModelRequest, withGaps } from "../../core/model.ts";
import { fingerprint } from "../../util/json.ts";
import { QUIRKS, type Quirk, type QuirkFacts, type Quirks } from "../differences.ts";
import type { Provider, WrittenRequest } from "../provider.ts";
import { ProviderError } from "../provider-error.ts";

const TABLE = Object.entries(QUIRKS) as [Quirk, QuirkFacts][];

interface Attempt {
  quirks: Quirks;
  written: WrittenRequest;
}

/**
 * When the server refuses a request for something that Belay can do without, asks again without it. What then worked is
 * remembered. A guess that did not help is not, so one bad request never changes how the others are written.
 */
export function withQuirks(provider: Provider, known: readonly Quirk[] = []): Model {
  const memory = new QuirkMemory(known);

  function attemptWith(request: ModelRequest, quirks: Quirks): Attempt {
    let adapted = request;
    for (const [quirk, { adapt }] of TABLE) {
      const refusal = quirks.get(quirk);
      if (adapt && refusal !== undefined) adapted = adapt(adapted, refusal);
    }
    return { quirks, written: provider.write(adapted, quirks) };
  }

  /** Avoids one more quirk: the first that the error suggests, and that makes a difference to this request. */
  function nextAttempt(request: ModelRequest, failed: Attempt, error: unknown): Attempt | undefined {
    for (const [quirk, refusal] of suggestedBy(error)) {
      if (failed.quirks.has(quirk)) continue;
      const next = attemptWith(request, new Map(failed.quirks).set(quirk, refusal));
      if (!Buffer.concat(next.written.body).equals(Buffer.concat(failed.written.body))) return next;
    }
    return undefined;
  }

  return defineModel({
    name: provider.modelId,
    async *stream(given) {
      const request = memory.withoutRefusedParts(given);
      const first = attemptWith(request, memory.quirksFor(request));
      const errors: unknown[] = [];
      for (let attempt: Attempt | undefined = first; attempt; ) {
        let hasText = false;
        try {
          for await (const event of attempt.written.send()) {
            hasText ||= event.type === "text";
            if (event.type !== "done" || attempt === first) yield event;
            else {
              memory.remember(given, request, attempt.quirks);
              yield withGaps(event, gapsOf(attempt.quirks));
            }
          }
          return;
        } catch (error) {
          errors.push(error);
          // A server that finds a request too long has accepted its form.
          if (attempt !== first && hasCode(error, "context_overflow")) memory.remember(given, request, attempt.quirks);
          attempt = hasText ? undefined : nextAttempt(request, attempt, error);
        }
      }
      throw withAdvice(errors);
    },
  });
}

/** What has been learned about one model, for as much as each quirk `holdsFor`. */
class QuirkMemory {
  /** This is replaced and never changed, because requests that are under way hold it. */
  #ofModel: Quirks;
  readonly #ofSchemas = new LRUCache<string, Quirks>({ max: 256 });
  #replacements: WeakMap<Message, Message> | undefined;

  constructor(known: readonly Quirk[]) {
    this.#ofModel = new Map(known.map((quirk) => [quirk, ""]));
  }

  quirksFor({ responseSchema }: ModelRequest): Quirks {
    const ofSchema = responseSchema && this.#ofSchemas.size > 0 && this.#ofSchemas.get(fingerprint(responseSchema));
    return ofSchema ? new Map([...this.#ofModel, ...ofSchema]) : this.#ofModel;
  }

  withoutRefusedParts(request: ModelRequest): ModelRequest {
    const replacements = this.#replacements;
    if (!replacements) return request;
    return { ...request, messages: request.messages.map((message) => replacements.get(message) ?? message) };
  }

  /** `tried` is what `withoutRefusedParts` made of `given`, and it has worked with these quirks. */
  remember(given: ModelRequest, tried: ModelRequest, quirks: Quirks): void {
    const holdingFor = (scope: QuirkFacts["holdsFor"]): [Quirk, string][] =>
      [...quirks].filter(([quirk]) => QUIRKS[quirk].holdsFor === scope);
    this.#ofModel = new Map([...this.#ofModel, ...holdingFor(undefined)]);
    const ofSchema = new Map(holdingFor("schema"));
    if (ofSchema.size > 0) this.#ofSchemas.set(fingerprint(given.responseSchema), ofSchema);
    const { messages } = holdingFor("messages").reduce(
      (request, [quirk, refusal]) => QUIRKS[quirk].adapt?.(request, refusal) ?? request,
      tried,
    );
    for (const [at, message] of given.messages.entries()) {
      const replacement = messages[at];
      if (!replacement || replacement === message || !Object.isFrozen(message)) continue;
      this.#replacements ??= new WeakMap();
      this.#replacements.set(message, replacement);
    }
  }
}

/** The quirks that an error may be a sign of, each with the error's words. */
function suggestedBy(error: unknown): [Quirk, string][] {
  if (!(error instanceof ProviderError)) return [];
  const { meaning, said, details } = error;
  const isRefusal = meaning === "refused";
  // A chat template that throws gives 500, and a gateway that has no route for such a request gives 404.
  if (!isRefusal && !(meaning === "outage" && details.status === 500) && details.status !== 404) return [];
  const named = TABLE.filter(([, { says }]) => says?.test(said));
  const guessed = isRefusal ? TABLE.filter(([, { isLastResort }]) => isLastResort) : [];
  return [...named, ...guessed].map(([quirk]) => [quirk, said]);
}

function gapsOf(quirks: Quirks): Gap[] {
  return [...quirks.keys()]
    .flatMap((quirk) => QUIRKS[quirk].gap ?? [])
    .map((reason) => ({ kind: "result_cut", reason }));
}

/** The last of a request's errors, with the advice for a quirk that any of them suggested. */
function withAdvice(errors: unknown[]): unknown {
  const last = errors.at(-1);
  const [quirk] = errors.flatMap(suggestedBy).find(([name]) => QUIRKS[name].advice) ?? [];
  if (!quirk || !(last instanceof ProviderError)) return last;
  const { code, message, retryable, retryAfterMs, details } = last;
  const advised = `${message.replace(/\.$/, "")}. ${QUIRKS[quirk].advice}`;
  return new BelayError(code, advised, { retryable, retryAfterMs, details: { ...details, quirk } });
}
