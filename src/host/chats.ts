import { admits, type Identity } from "../core/context.ts";
import { BelayError } from "../core/errors.ts";
import type { Interrupt } from "../core/events.ts";
import type { ThreadKey } from "../core/log.ts";
import type { Message } from "../core/message.ts";
import type { Answers } from "../runs/answers.ts";
import { failingWith, type RunSetup } from "../runs/execution.ts";
import type { RunRecord } from "../runs/run-record.ts";
import type { Runs } from "../runs/runs.ts";
import type { Submission } from "../runs/submission.ts";
import type { Subscription } from "../runs/subscription.ts";
import type { ThreadState } from "../runs/thread-state.ts";
import { fingerprint, type JsonObject } from "../util/json.ts";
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
  registry: Registry;
  experts: Experts;
  runs: Runs;
  quotas: Quotas;
  seal: Seal;
}

/** Starts and resumes runs on behalf of callers. */
export class Chats {
  constructor(private readonly parts: Parts) {}

  /** Resolves once the message is on disk. Close the subscription if it is not going to be read. */
  async start(caller: Caller, expert: string, request: ChatRequest): Promise<Subscription> {
    const { program } = this.parts.experts.find(caller, expert);
    this.#checkSize(request);
    const { idempotencyKey: key, message, threadId, context, onBusy, existingThread } = request;
    let isReplacement = false;
    return this.parts.quotas.admitRun(caller.tenant, (checkQuotas) =>
      this.parts.runs.submit({
        caller,
        expert,
        program,
        threadId,
        context,
        onBusy,
        input: { messages: typeof message === "string" ? [{ role: "user", content: message }] : message },
        idempotency: key === undefined ? key : { key, fingerprint: fingerprint([expert, message, threadId, context]) },
        sealedToken: this.#sealedTokenOf(caller),
        guard: (thread) => {
          if ((existingThread || thread.owner !== undefined) && !mayUseThread(caller, thread.owner))
            throw notFound("thread", threadId ?? "");
          isReplacement ||= onBusy === "cancel" && thread.openRuns.length > 0;
          if (!isReplacement) checkQuotas(thread);
        },
      }),
    );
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
    const choose = ({ owner, interrupts, openRuns: [run] }: ThreadState): Answers => {
      mayRead = mayUseThread(caller, owner);
      const isAskedOfCaller = (id: string): boolean => caller.roles.some((role) => role === interrupts.get(id));
      const ids = Object.keys(answers);
      if (!mayRead && !(ids.length > 0 && ids.every(isAskedOfCaller))) throw notFound("thread", threadId);
      // The starter's own token may be fresher than the one that the run has. Nobody else's will do.
      const sealedToken = run?.accepted.user === caller.user ? this.#sealedTokenOf(caller) : undefined;
      return { answers, by: caller.user, permit, sealedToken };
    };
    const run = await this.parts.runs.answer(key, choose);
    return { run, mayRead };
  }

  /** What a run is executed with: its expert as it is served now, and the token of whoever started it. */
  resolve({ accepted: { expert, user, roles }, sealedToken }: RunRecord, { tenant }: ThreadKey): RunSetup {
    const starter = { tenant, user, roles };
    const served = this.parts.registry.served.get(expert);
    if (served && admits(served.expert, starter)) {
      return {
        program: served.program,
        callerToken: sealedToken && this.parts.seal.open(sealedToken, nameOf(starter)),
      };
    }
    const message = `the expert "${expert}" is no longer served to ${user}, so the run cannot go on`;
    return failingWith(new BelayError("expert_unavailable", message));
  }

  #sealedTokenOf(caller: Caller): string | undefined {
    const token = this.parts.registry.pool.forwardsToken ? caller.token : undefined;
    return token && this.parts.seal.seal(token, nameOf(caller));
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
