import { type Identity, LOCAL_IDENTITY } from "./core/context.ts";
import { BelayError } from "./core/errors.ts";
import type { Reply, RunEvent } from "./core/events.ts";
import type { ChatRequest } from "./host/chats.ts";
import type { Host, Subscription } from "./host/host.ts";
import { isObject, type JsonObject } from "./util/json.ts";

export interface CallerOptions {
  /** Who is calling; the local user if not given. The program has authenticated them, and Belay checks what they may do. */
  as?: Omit<Identity, "roles"> & Partial<Pick<Identity, "roles">>;
}

export interface ChatOptions extends Omit<ChatRequest, "message">, CallerOptions {}

/** What a program that has Belay inside it can ask for, with no HTTP in between. */
export interface DirectCalls {
  /** Waits until the run ends or pauses. It throws if the message is refused; a run that fails has `status: "failed"`. */
  chat(expert: string, message: string, options?: ChatOptions): Promise<Reply>;
  /** The run's events. The last is `run.finished`, with the reply. Leaving early does not cancel the run. */
  stream(expert: string, message: string, options?: ChatOptions): AsyncGenerator<RunEvent>;
  /** Answers a paused run, and waits as `chat` does. `answers` are by interrupt id: `{ [id]: { approved: true } }`. */
  resume(threadId: string, answers: JsonObject, options?: CallerOptions): Promise<Reply>;
  /** Cancels the thread's current run, or the one named. It gives nothing if the thread has no open run. */
  cancel(threadId: string, options?: CallerOptions & { runId?: string }): Promise<Reply | undefined>;
}

export function directCalls(host: Host): DirectCalls {
  const start = (expert: string, message: string, options: ChatOptions = {}): Promise<Subscription> => {
    if (typeof message !== "string" && !Array.isArray(message))
      throw invalid('the message must be text, as in chat("sentinel", "Hello", { threadId })');
    const { as: _as, ...request } = options;
    return host.chats.start(callerOf(options, host), expert, { ...request, message });
  };
  return {
    chat: async (expert, message, options) => (await start(expert, message, options)).reply(),
    async *stream(expert, message, options) {
      for await (const events of await start(expert, message, options)) yield* events;
    },
    async resume(threadId, answers, options = {}) {
      if (typeof threadId !== "string" || !isObject(answers) || "approved" in answers)
        throw invalid("write it as resume(reply.threadId, { [interrupt.id]: answer })");
      return (await host.questions.answer(callerOf(options, host), threadId, answers)).reply();
    },
    cancel: async (threadId, options = {}) => host.threads.cancel(callerOf(options, host), threadId, options.runId),
  };
}

/** A program may have no type check, and a caller who is named wrongly must not get the local user's rights. */
function callerOf(options: CallerOptions, { config }: Host): Identity {
  const { as } = options;
  if (as === undefined && !["tenant", "user", "roles"].some((key) => key in options))
    return { ...LOCAL_IDENTITY, roles: [...LOCAL_IDENTITY.roles, ...(config.auth ? [] : config.localRoles)] };
  if (typeof as?.tenant !== "string" || typeof as.user !== "string")
    throw invalid("name the caller with { as: { tenant, user, roles } }");
  return { ...as, roles: [as.roles ?? []].flat() };
}

function invalid(message: string): BelayError {
  return new BelayError("invalid_request", message);
}
