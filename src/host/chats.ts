import { admits, type Identity } from "../core/context.ts";
import { BelayError, hasCode } from "../core/errors.ts";
import type { Interrupt } from "../core/events.ts";
import { fingerprint, type JsonObject } from "../core/json.ts";
import type { ThreadKey } from "../core/log.ts";
import type { Message } from "../core/message.ts";
import type { Store } from "../core/store.ts";
import type { Answers } from "../runs/answers.ts";
import type { Dispatcher, Submission } from "../runs/dispatcher.ts";
import type { Attachment, Program } from "../runs/execution.ts";
import type { RunRecord } from "../runs/run-record.ts";
import type { Subscription } from "../runs/subscription.ts";
import type { ThreadState } from "../runs/thread-state.ts";
import { type Caller, mayAnswer, mayUseThread, notFound } from "./access.ts";
import type { Experts } from "./experts.ts";
import type { Quotas } from "./quotas.ts";
import type { Registry } from "./registry.ts";
import type { Seal } from "./seal.ts";
import { keyOf } from "./threads.ts";

export interface ChatRequest extends Pick<Submission, "threadId" | "context" | "onBusy"> {
  /** A user's text, or the messages of a client that keeps the history itself. */
  message: string | readonly Message[];
  /** A second request with the same key gets the first one's run. */
  idempotencyKey?: string;
  /** Refuses a `threadId` that does not exist, such as one that was deleted, in place of beginning it. */
  existingThread?: boolean;
}

interface Parts {
  store: Store;
  registry: Registry;
  experts: Experts;
  dispatcher: Dispatcher;
  quotas: Quotas;
  seal: Seal | undefined;
}

/** Starts and resumes runs on behalf of callers. */
export class Chats {
  /** Requests with an idempotency key that are not yet on disk. */
  readonly #accepting = new Map<string, Promise<unknown>>();

  constructor(private readonly parts: Parts) {}

  /** Resolves once the message is on disk. Close the subscription if it is not going to be read. */
  async start(caller: Caller, expert: string, request: ChatRequest): Promise<Subscription> {
    this.parts.experts.find(caller, expert);
    this.#checkSize(request);
    const { idempotencyKey: key, message, threadId, context } = request;
    if (key === undefined) return this.#submit(caller, expert, request);

    const id = JSON.stringify([caller.tenant, caller.user, key]);
    for (let rival = this.#accepting.get(id); rival; rival = this.#accepting.get(id)) await rival.catch(() => {});
    const idempotency = { key, fingerprint: fingerprint([expert, message, threadId, context]) };
    const accepting = this.#submitOnce(caller, expert, request, idempotency).finally(() => this.#accepting.delete(id));
    this.#accepting.set(id, accepting);
    return accepting;
  }

  /**
   * Logs the answers, and lets the run go on as whoever started it. `mayRead` is false for an approver from outside the
   * thread, who must be told how the run ended and nothing of what is in it.
   */
  async resume(
    caller: Caller,
    threadId: string,
    answers: JsonObject,
  ): Promise<{ run: Subscription; mayRead: boolean }> {
    const key = keyOf(caller, threadId);
    let mayRead = false;
    const permit = (interrupt: Interrupt, thread: ThreadState): void => {
      if (mayAnswer(caller, interrupt, thread)) return;
      if (!mayRead) throw notFound("thread", threadId);
      const who = interrupt.role
        ? `someone with the role "${interrupt.role}"`
        : "an admin, since one started this run,";
      throw new BelayError("forbidden", `only ${who} may answer ${interrupt.id}`);
    };
    const choose = ({ owner, interrupts }: ThreadState): Answers => {
      mayRead = mayUseThread(caller, owner);
      const isAskedOfCaller = (id: string): boolean => caller.roles.some((role) => role === interrupts.get(id));
      const ids = Object.keys(answers);
      if (!mayRead && !(ids.length > 0 && ids.every(isAskedOfCaller))) throw notFound("thread", threadId);
      return { answers, by: caller.user, permit };
    };
    // The starter's own token may be fresher than the one that the run has; nobody else's will do.
    const attach = (run: RunRecord): Attachment | undefined =>
      run.accepted.user === caller.user && this.#tokenOf(caller)
        ? this.#attachment(caller, run.accepted.expert, caller.token)
        : undefined;
    const reseal = (run: RunRecord): string | undefined =>
      run.accepted.user === caller.user ? this.#sealedTokenOf(caller) : undefined;
    const run = await this.parts.dispatcher.answer(key, choose, attach, reseal);
    return { run, mayRead };
  }

  /** What a run that this process did not accept goes on with. */
  restore(run: RunRecord, { tenant }: ThreadKey): Attachment {
    const { accepted, sealedToken } = run;
    const starter = { tenant, user: accepted.user, roles: accepted.roles };
    const token = sealedToken && this.parts.seal?.open(sealedToken, nameOf(starter));
    return this.#attachment(starter, accepted.expert, token);
  }

  async #submitOnce(
    caller: Caller,
    expert: string,
    request: ChatRequest,
    idempotency: { key: string; fingerprint: string },
  ): Promise<Subscription> {
    const findFirst = (): ReturnType<Store["runByIdempotencyKey"]> =>
      this.parts.store.runByIdempotencyKey(caller.tenant, caller.user, idempotency.key);
    let first = await findFirst();
    try {
      if (!first) return await this.#submit(caller, expert, request, idempotency);
    } catch (error) {
      // Another replica may have accepted the same request since we looked.
      first = hasCode(error, "idempotency_mismatch") ? await findFirst() : undefined;
      if (!first) throw error;
    }
    if (first.fingerprint !== idempotency.fingerprint) {
      throw new BelayError("idempotency_mismatch", "this Idempotency-Key was already used for a different request");
    }
    const key = keyOf(caller, first.threadId);
    await this.parts.dispatcher.wake(key);
    return this.parts.dispatcher.scheduler.subscribers.subscribe(key, first.id, 0, true);
  }

  #submit(
    caller: Caller,
    expert: string,
    request: ChatRequest,
    idempotency?: Submission["idempotency"],
  ): Promise<Subscription> {
    const { message, threadId, context, onBusy, existingThread } = request;
    const hasSameKey = ({ accepted }: RunRecord): boolean =>
      accepted.user === caller.user && accepted.idempotency?.key === idempotency?.key;
    let isReplacement = false;
    return this.parts.quotas.admitRun(caller.tenant, (checkQuotas) =>
      this.parts.dispatcher.submit({
        caller,
        expert,
        threadId,
        context,
        onBusy,
        idempotency,
        input: { messages: typeof message === "string" ? [{ role: "user", content: message }] : message },
        sealedToken: this.#sealedTokenOf(caller),
        attachment: this.#attachment(caller, expert, this.#tokenOf(caller)),
        guard: (thread) => {
          if ((existingThread || thread.owner !== undefined) && !mayUseThread(caller, thread.owner))
            throw notFound("thread", threadId ?? "");
          // Before `onBusy` can act on the very run that this request repeats.
          if (idempotency && thread.openRuns.some(hasSameKey))
            throw new BelayError("idempotency_mismatch", "this Idempotency-Key is already in use");
          isReplacement ||= onBusy === "cancel" && thread.openRuns.length > 0;
          if (!isReplacement) checkQuotas(thread);
        },
      }),
    );
  }

  #tokenOf(caller: Caller): string | undefined {
    return this.parts.registry.pool.forwardsToken ? caller.token : undefined;
  }

  #sealedTokenOf(caller: Caller): string | undefined {
    const token = this.#tokenOf(caller);
    return token && this.parts.seal?.seal(token, nameOf(caller));
  }

  #attachment({ tenant, user, roles }: Identity, name: string, callerToken: string | undefined): Attachment {
    const load = (): Program => {
      const served = this.parts.registry.served.get(name);
      if (served && admits(served.expert, { tenant, user, roles })) return served.program;
      throw new BelayError(
        "expert_unavailable",
        `the expert "${name}" is no longer served to ${user}, so the run cannot go on`,
      );
    };
    return { load, callerToken };
  }

  #checkSize({ message, threadId, idempotencyKey }: ChatRequest): void {
    const { messageChars, idChars } = this.parts.registry.project.config.limits;
    const texts = typeof message === "string" ? [message] : message.map(({ content }) => content);
    if (texts.some((text) => text.length > messageChars)) {
      throw new BelayError("too_large", `message: may have ${messageChars} characters at most (limits.messageChars)`, {
        details: { field: "message" },
      });
    }
    for (const [field, id] of Object.entries({ threadId, "Idempotency-Key": idempotencyKey })) {
      if (id === undefined || (id.length <= idChars && /^(?!\.\.?$)[^\p{Cc}\p{Cs}]+$/u.test(id))) continue;
      const rule = `must have 1 to ${idChars} characters (limits.idChars), none of them a control character`;
      throw new BelayError("invalid_request", `${field}: ${rule}`, { details: { field } });
    }
  }
}

function nameOf({ tenant, user }: Identity): string {
  return JSON.stringify([tenant, user]);
}
