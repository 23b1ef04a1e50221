import type { RunContext } from "../../core/context.ts";
import { BelayError } from "../../core/errors.ts";
import { waitAtMost } from "../../util/abort.ts";
import { newId } from "../../util/ids.ts";
import { describeOutput, type Exit, type Process } from "./process.ts";

const MAX_RUNNING_PER_TENANT = 8;
const MAX_ENDED = 200;

interface Job {
  tenant: string;
  threadId: string;
  process: Promise<Process>;
  exit?: Exit;
}

/** Of the process and not of an expert, so that a reload loses none. */
const jobs = new Map<string, Job>();

/** Lets a command go on after its call and its run, for `timeoutMs` at most. Gives the id of the job. */
export async function startJob(start: () => Promise<Process>, timeoutMs: number, ctx: RunContext): Promise<string> {
  const { tenant, threadId } = ctx;
  if ([...jobs.values()].filter((job) => job.tenant === tenant && !job.exit).length >= MAX_RUNNING_PER_TENANT) {
    throw new BelayError(
      "tool_not_run",
      `${MAX_RUNNING_PER_TENANT} jobs are running already; wait for one, or stop it`,
    );
  }
  const ended = [...jobs].filter(([, job]) => job.exit);
  for (const [old] of ended.slice(0, -MAX_ENDED)) jobs.delete(old);

  const id = newId("job");
  const job: Job = { tenant, threadId, process: start() };
  jobs.set(id, job);
  const started = await job.process.catch((error: unknown) => {
    jobs.delete(id);
    throw error;
  });
  const watch = async (signal: AbortSignal): Promise<void> => {
    job.exit = await started.endOrStop(signal);
  };
  ctx.background(`shell job ${id}`, watch, { timeoutMs });
  return id;
}

/** How a job of this thread stands, with what it has printed since it was last asked. */
export async function checkJob(id: string, wish: { stop: boolean; waitMs: number }, ctx: RunContext): Promise<string> {
  const job = jobs.get(id);
  if (job?.tenant !== ctx.tenant || job.threadId !== ctx.threadId) {
    throw new Error(`this thread has no job "${id}". Jobs do not outlast a restart, so how it ended is not known`);
  }
  const started = await job.process;
  const hasEnded = await waitAtMost(wish.stop ? started.stop() : started.ended, wish.stop ? 10_000 : wish.waitMs);
  const exit = hasEnded ? await started.ended : undefined;
  const state = !exit ? "is still running" : exit.stopped ? "was stopped" : `ended with exit code ${exit.exitCode}`;
  return `The job ${state}.\n${describeOutput(started.takeOutput())}`.trimEnd();
}
