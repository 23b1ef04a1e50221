import type { BelayConfig } from "../config/settings.ts";
import { admits, type Identity } from "../core/context.ts";
import { BelayError, badField } from "../core/errors.ts";
import type { Interrupt } from "../core/events.ts";
import type { ThreadKey } from "../core/log.ts";
import type { Message } from "../core/message.ts";
import type { McpPool } from "../mcp/pool.ts";
import type { Answers } from "../runs/answers.ts";
import { failingWith, type RunSetup } from "../runs/execution.ts";
import type { RunRecord } from "../runs/run-record.ts";
import type { Runs } from "../runs/runs.ts";
import type { Submission } from "../runs/submission.ts";
import type { Subscription } from "../runs/subscription.ts";
import type { ThreadState } from "../runs/thread-state.ts";
import { fingerprint, type JsonObject } from "../util/json.ts";
import { type Caller, isAdmin, keyOf, mayUseThread, notFound } from "./access.ts";
import type { Directory } from "./directory.ts";
import type { Quotas } from "./quotas.ts";
import { TokenCipher } from "./token-cipher.ts";

export interface ChatRequest extends Pick<Submission, "threadId" | "context" | "onBusy"> {
  /** A user's text, or the messages of a client that keeps the history itself. */
  message: string | readonly Message[];
  /** A second request with the same key gets the first one's run. */
  idempotencyKey?: string;
  /** Refuses a `threadId` that does not exist, such as a deleted one. Without this, a new thread gets that id. */
  existingThread?: boolean;
}

/** The parts of the host that decide who may start a run. A reload changes them. */
interface Current {
  readonly config: BelayConfig;
  readonly experts: Directory;
  readonly pool: McpPool;
  readonly quotas: Quotas;
}

/** Decides who may start or resume a run, and hands the run on to `Runs`. */
export class Chats {
  readonly #cipher: TokenCipher;

  constructor(
    private readonly host: Current,
    private readonly runs: Runs,
  ) {
    this.#cipher = new TokenCipher(host.config.secretKey);
  }

  /** Resolves once the message is on disk. Close the subscription if it is not going to be read. */
  async start(caller: Caller, expert: string, request: ChatRequest): Promise<Subscription> {
    const { program } = this.host.experts.find(caller, expert);
    this.#checkSize(request);
    const { idempotencyKey: key, message, threadId, context, onBusy, existingThread } = request;
    let isReplacement = false;
    return this.host.quotas.admitRun(caller.tenant, (checkQuotas) =>
      this.runs.submit({
        caller,
        expert,
        program,
        threadId,
        context,
        onBusy,
        input: { messages: typeof message === "string" ? [{ role: "user", content: message }] : message },
        idempotency: key === undefined ? key : { key, fingerprint: fingerprint([expert, message, threadId, context]) },
        sealedToken: this.#encryptedTokenOf(caller),
        guard: (thread) => {
          if ((existingThread || thread.owner !== undefined) && !mayUseThread(caller, thread.owner))
            throw notFound("thread", threadId ?? "");
          // A message that cancels the open run takes that run's place, so it does not count against the quotas.
          isReplacement ||= onBusy === "cancel" && thread.openRuns.length > 0;
          if (!isReplacement) checkQuotas(thread);
        },
      }),
    );
  }

  /**
   * Logs the answers, and continues the run as the user who started it. `mayRead` is false for an approver from outside
   * the thread, who may learn how the run ended but nothing of its content.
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
      // The starter's token may be newer than the one that the run has. The run must never get another user's token.
      const sealedToken = run?.accepted.user === caller.user ? this.#encryptedTokenOf(caller) : undefined;
      return { answers, by: caller.user, permit, sealedToken };
    };
    const run = await this.runs.answer(key, choose);
    return { run, mayRead };
  }

  /** Gives `Runs` what it needs to execute a run: the expert as it is served now, and the starter's token. */
  resolve({ accepted: { expert, user, roles }, sealedToken }: RunRecord, { tenant }: ThreadKey): RunSetup {
    const starter = { tenant, user, roles };
    const served = this.host.experts.served.get(expert);
    if (served && admits(served.expert, starter)) {
      return { program: served.program, callerToken: sealedToken && this.#cipher.decrypt(sealedToken, starter) };
    }
    const message = `the expert "${expert}" is no longer served to ${user}, so the run cannot go on`;
    return failingWith(new BelayError("expert_unavailable", message));
  }

  #encryptedTokenOf(caller: Caller): string | undefined {
    const token = this.host.pool.forwardsToken ? caller.token : undefined;
    return token && this.#cipher.encrypt(token, caller);
  }

  #checkSize({ message, threadId, idempotencyKey }: ChatRequest): void {
    const { messageChars, idChars } = this.host.config.limits;
    const texts = typeof message === "string" ? [message] : message.map(({ content }) => content);
    if (texts.some((text) => text.length > messageChars)) {
      throw badField("message", `may have ${messageChars} characters at most (limits.messageChars)`, "too_large");
    }
    for (const [field, id] of Object.entries({ threadId, "Idempotency-Key": idempotencyKey })) {
      if (id === undefined || (id.length <= idChars && /^(?!\.\.?$)[^\p{Cc}\p{Cs}]+$/u.test(id))) continue;
      throw badField(field, `must have 1 to ${idChars} characters (limits.idChars), none of them a control character`);
    }
  }
}

/**
 * A question that names a role is only for the holders of that role, in any thread of their tenant. Any other question
 * is for an admin, or for the thread's owner if they started the run, because the run acts as its starter.
 */
function mayAnswer(caller: Identity, { role }: Interrupt, { owner, openRuns: [run] }: ThreadState): boolean {
  if (role !== undefined) return caller.roles.includes(role);
  return isAdmin(caller) || (caller.user === owner && caller.user === run?.accepted.user);
}
