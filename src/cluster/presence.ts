import { messageOf } from "../core/errors.ts";
import type { Logger } from "../core/logger.ts";
import { sleep } from "../util/abort.ts";
import type { Sdk } from "./sdk.ts";

export const HEARTBEAT_MS = 500;
/** The `heartbeatTimeout` of the workflows. */
const SILENCE_MS = 4000;
/** Each poll that a frozen replica has left open can delay a task by one heartbeat time-out, so there are few polls. */
export const MAX_POLLS = 2;
/** With one activity more than a frozen replica has polls, one of them always reaches another replica in time. */
const WATCHES = Array.from({ length: MAX_POLLS + 1 }, (_, n) => `watch-${n}`);

/**
 * Tells which replicas are alive. Each has a `replica` workflow that runs for as long as it does, and sends heartbeats
 * for that workflow's activities. So Temporal's work grows with the number of replicas, and not with their runs.
 */
export class Presence {
  #confirmedAt = -Infinity;

  constructor(
    private readonly sdk: Sdk,
    private readonly client: InstanceType<Sdk["client"]["Client"]>,
    private readonly workflowOf: (replica: string) => { workflowId: string; taskQueue: string },
    private readonly logger: Logger,
  ) {}

  /** Whether Temporal has heard from this replica so lately that no other can take it for dead. */
  get isConfirmed(): boolean {
    return performance.now() - this.#confirmedAt < SILENCE_MS;
  }

  /** Resolves after the first heartbeat, even if it fails. The rest are sent in the background until `signal` aborts. */
  async keep(replica: string, signal: AbortSignal): Promise<void> {
    let isFailing = false;
    // An outage is logged when it begins and when it ends, and not at each heartbeat.
    const beat = async (): Promise<void> => {
      try {
        await this.#beat(replica);
        if (isFailing) this.logger.info({ replica }, "this replica's heartbeats reach Temporal again");
        isFailing = false;
      } catch (error) {
        if (isFailing || signal.aborted) return;
        isFailing = true;
        const message = "this replica's heartbeats do not reach Temporal, so it may be taken for dead";
        this.logger.warn({ replica }, `${message}: ${messageOf(error)}`);
      }
    };
    await beat();
    void (async () => {
      while (!signal.aborted) await Promise.allSettled([beat(), sleep(HEARTBEAT_MS, signal)]);
    })();
  }

  async isAlive(replica: string): Promise<boolean> {
    const workflow = this.client.workflow.getHandle(this.workflowOf(replica).workflowId);
    return (await this.#ifFound<{ status: { name: string } }>(workflow.describe()))?.status.name === "RUNNING";
  }

  /**
   * An activity of a `replica` workflow, on whichever replica gets it. The first attempt is left open for the heartbeats.
   * Temporal makes another only when they have stopped, so that one ends the workflow and calls `onDeath`.
   */
  async watch(onDeath: () => Promise<void>): Promise<never> {
    const { attempt, workflowExecution } = this.sdk.activity.Context.current().info;
    if (attempt > 1 && workflowExecution) {
      const workflow = this.client.workflow.getHandle(workflowExecution.workflowId, workflowExecution.runId);
      // Of the activities that get here together, only the first finds the workflow.
      if (await this.#ifFound(workflow.terminate("the replica has stopped its heartbeats"))) await onDeath();
    }
    throw new this.sdk.activity.CompleteAsyncError();
  }

  #ifFound<T>(call: Promise<T>): Promise<T | undefined> {
    return call.catch((error: unknown) => {
      if (error instanceof this.sdk.client.WorkflowNotFoundError) return undefined;
      throw error;
    });
  }

  /** Starts the workflow if there is none: at first, after this replica was taken for dead, or if Temporal lost its data. */
  async #beat(replica: string): Promise<void> {
    const { client } = this;
    const workflow = this.workflowOf(replica);
    const { workflowId } = workflow;
    const sentAt = performance.now();
    await client.withDeadline(Date.now() + SILENCE_MS, async () => {
      try {
        await Promise.all(WATCHES.map((activityId) => client.activity.heartbeat({ workflowId, activityId })));
      } catch (error) {
        if (!(error instanceof this.sdk.client.ActivityNotFoundError)) throw error;
        await client.workflow.start("replica", {
          ...workflow,
          args: [WATCHES],
          workflowIdConflictPolicy: "USE_EXISTING",
        });
      }
    });
    this.#confirmedAt = sentAt;
  }
}
