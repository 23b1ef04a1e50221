import type { BelayConfig } from "../config/settings.ts";
import { admits } from "../core/context.ts";
import { BelayError, badField } from "../core/errors.ts";
import type { ThreadKey } from "../core/log.ts";
import type { Message } from "../core/message.ts";
import type { Recipient } from "../core/notices.ts";
import type { ThreadAccess } from "../core/thread.ts";
import type { McpPool } from "../mcp/pool.ts";
import { failingWith, type RunSetup } from "../runs/execution.ts";
import type { RunRecord } from "../runs/run-record.ts";
import type { Runs } from "../runs/runs.ts";
import type { Submission } from "../runs/submission.ts";
import type { Subscription } from "../runs/subscription.ts";
import { fingerprint } from "../util/json.ts";
import { Access, type Caller } from "./access.ts";
import type { Directory } from "./directory.ts";
import type { Quotas } from "./quotas.ts";
import { readUpload, type Upload } from "./read-upload.ts";
import { isSameSharing } from "./sharing.ts";
import { TokenCipher } from "./token-cipher.ts";
import { triggerPolicyOf } from "./trigger-policy.ts";

export interface ChatRequest extends Pick<Submission, "threadId" | "context" | "onBusy" | "shared"> {
  /** A user's text, or the messages of a client that keeps the history itself. */
  message: string | readonly Message[];
  /** Files that go with a `message` that is text. */
  attachments?: readonly Upload[];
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

/** Decides who may start a run, and hands the run on to `Runs`. */
export class Chats {
  readonly #cipher: TokenCipher;

  constructor(
    private readonly host: Current,
    private readonly runs: Runs,
  ) {
    this.#cipher = new TokenCipher(host.config.secretKey);
  }

  /**
   * Resolves once the message is on disk. Close the subscription if it is not going to be read. If the message begins a
   * thread, `recipients` hear of all that happens in it.
   */
  async start(
    caller: Caller,
    expert: string,
    request: ChatRequest,
    recipients?: readonly Recipient[],
  ): Promise<Subscription> {
    const { program, expert: found } = this.host.experts.find(caller, expert);
    this.#checkSize(request);
    const { idempotencyKey: key, message, threadId, context, onBusy, shared, existingThread } = request;
    const attachments = (request.attachments ?? []).map((upload, at) => readUpload(upload, `attachments.${at}`));
    const files = attachments.length > 0 ? { attachments } : undefined;
    if (files && typeof message !== "string") throw badField("attachments", "go with a message that is text");
    const access = new Access(caller, this.host);
    const checkAccess = (thread: ThreadAccess): void => access.requireUse(thread, threadId ?? "");
    const digest = (): string => fingerprint([expert, message, threadId, context, ...[shared, files].filter(Boolean)]);
    let isReplacement = false;
    return this.host.quotas.admitRun(caller.tenant, (checkQuotas) =>
      this.runs.submit({
        caller,
        expert,
        program,
        threadId,
        context,
        onBusy,
        shared,
        recipients,
        checkAccess,
        input: { messages: typeof message === "string" ? [{ role: "user", content: message, ...files }] : message },
        idempotency: key === undefined ? key : { key, fingerprint: digest() },
        sealedToken: this.encryptedTokenOf(caller),
        guard: (thread) => {
          const exists = thread.owner !== undefined;
          if (exists || existingThread) checkAccess(thread);
          if (exists) access.requireExpert(thread, found);
          if (exists && !isSameSharing(shared ?? thread.shared, thread.shared)) {
            throw badField("shared", "is for a new thread. Change who an existing one is open to with PATCH");
          }
          // A message that cancels the open run takes that run's place, so it does not count against the quotas.
          isReplacement ||= onBusy === "cancel" && thread.openRuns.length > 0;
          if (!isReplacement) checkQuotas(thread);
        },
      }),
    );
  }

  /** Gives `Runs` what it needs to execute a run: the expert as it is served now, and the starter's token. */
  resolve(run: RunRecord, { tenant }: ThreadKey): RunSetup {
    const { expert, user, roles } = run.accepted;
    const starter = { tenant, user, roles };
    const served = this.host.experts.served.get(expert);
    if (served && admits(served.expert, starter)) {
      const callerToken = run.sealedToken && this.#cipher.decrypt(run.sealedToken, starter);
      return { program: served.program, callerToken, triggerPolicy: triggerPolicyOf(this.host.config, tenant, run) };
    }
    const message = `the expert "${expert}" is no longer served to ${user}, so the run cannot go on`;
    return failingWith(new BelayError("expert_unavailable", message));
  }

  encryptedTokenOf(caller: Caller): string | undefined {
    const token = this.host.pool.forwardsToken ? caller.token : undefined;
    return token && this.#cipher.encrypt(token, caller);
  }

  #checkSize({ message, threadId, idempotencyKey }: ChatRequest): void {
    const { idChars } = this.host.config.limits;
    const texts = typeof message === "string" ? [message] : message.map(({ content }) => content);
    for (const text of texts) this.host.quotas.checkLength("message", text);
    for (const [field, id] of Object.entries({ threadId, "Idempotency-Key": idempotencyKey })) {
      if (id === undefined || (id.length <= idChars && /^(?!\.\.?$)[^\p{Cc}\p{Cs}]+$/u.test(id))) continue;
      throw badField(field, `must have 1 to ${idChars} characters (limits.idChars), none of them a control character`);
    }
  }
}
