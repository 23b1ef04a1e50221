import { Counter, Gauge, Histogram, Registry } from "prom-client";
import { receiptOutcomeSchema } from "../core/triggers.ts";

const SECONDS = [0.01, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300];
const STATES = ["connected", "connecting", "down"] as const;
const ENDINGS = ["completed", "failed", "cancelled"] as const;

export interface OnCallFigures {
  triggers: string[];
  receipts: { trigger: string; outcome: string; count: number }[];
  notifiers: { notifier: string; sent: number; failed: number; waiting: number; oldestAt?: string }[];
}

/** What is read at each scrape, since no log entry tells it. */
export type MetricsSource = () => Promise<Figures>;

interface Figures extends OnCallFigures {
  experts: Iterable<string>;
  runningCount: number;
  servers: {
    name: string;
    connections: { state: (typeof STATES)[number]; breaker: "open" | "closed" }[];
    refreshes: number;
    failedRefreshes: number;
  }[];
}

/** Every metric of one service, in a registry of its own. */
export class Instruments {
  readonly #registry = new Registry();
  readonly runs = this.#counter("belay_runs_total", "Runs that have ended.", "expert", "status");
  readonly failures = this.#counter("belay_run_failures_total", "Failed runs, by error code.", "expert", "code");
  readonly pauses = this.#counter("belay_run_pauses_total", "Times that a run has paused for a person.", "expert");
  readonly recoveries = this.#counter("belay_run_recoveries_total", "Runs taken up again after a restart.", "expert");
  readonly runSeconds = this.#histogram(
    "belay_run_duration_seconds",
    "A run's time, less queueing and pauses.",
    "expert",
  );
  readonly modelCalls = this.#counter("belay_model_calls_total", "Answers from models.", "expert", "model");
  readonly tokens = this.#counter(
    "belay_tokens_total",
    "Tokens that models read and wrote.",
    "expert",
    "model",
    "type",
  );
  readonly tokenParts = this.#counter(
    "belay_token_parts_total",
    "The tokens among belay_tokens_total that were cached, spent on reasoning, or estimated.",
    "expert",
    "model",
    "type",
  );
  readonly cost = this.#counter(
    "belay_cost_usd_total",
    "US dollars spent on models that have a price.",
    "expert",
    "model",
  );
  readonly toolCalls = this.#counter(
    "belay_tool_calls_total",
    "Tool calls that have ended.",
    "server",
    "tool",
    "outcome",
  );
  readonly toolRetries = this.#counter("belay_tool_retries_total", "Attempts after a call's first.", "server", "tool");
  readonly toolSeconds = this.#histogram(
    "belay_tool_duration_seconds",
    "A sent call's time, with retries.",
    "server",
    "tool",
  );
  readonly #active = this.#gauge("belay_runs_active", "Runs at work in this process.");
  readonly #connections = this.#gauge("belay_mcp_connections", "Connections to an MCP server.", "server", "state");
  readonly #breakers = this.#gauge("belay_mcp_breakers_open", "Connections whose breaker is open.", "server");
  readonly #refreshes = this.#counter(
    "belay_mcp_refreshes_total",
    "Renewed connections, and failed attempts to connect.",
    "server",
    "result",
  );
  readonly #receipts = this.#counter(
    "belay_trigger_receipts_total",
    "Requests to triggers, and slots of schedules, by what came of them.",
    "trigger",
    "outcome",
  );
  readonly #attempts = this.#counter("belay_notice_attempts_total", "Attempts to send a notice.", "notifier", "result");
  readonly #waiting = this.#gauge("belay_notices_waiting", "Notices that no replica has sent yet.", "notifier");
  readonly #oldest = this.#gauge(
    "belay_notices_oldest_seconds",
    "The age of the oldest notice that waits.",
    "notifier",
  );
  // The library's own process metrics start monitors that cannot be stopped.
  readonly #cpu = this.#counter("process_cpu_seconds_total", "User and system CPU time.");
  readonly #memory = this.#gauge("process_resident_memory_bytes", "Resident memory.");
  readonly #started = this.#gauge("process_start_time_seconds", "When the process started, since the Unix epoch.");

  constructor(private readonly source: MetricsSource) {}

  async scrape(): Promise<string> {
    const { experts, runningCount, servers, ...onCall } = await this.source();
    this.#setOnCall(onCall);
    // A series that begins at 1 would hide its first event from `rate`.
    for (const expert of experts) for (const status of ENDINGS) this.runs.inc({ expert, status }, 0);
    for (const metric of [this.#connections, this.#breakers, this.#refreshes, this.#cpu]) metric.reset();
    for (const { name: server, connections, refreshes, failedRefreshes } of servers) {
      for (const state of STATES) {
        this.#connections.set({ server, state }, connections.filter((each) => each.state === state).length);
      }
      this.#breakers.set({ server }, connections.filter(({ breaker }) => breaker === "open").length);
      this.#refreshes.inc({ server, result: "ok" }, refreshes);
      this.#refreshes.inc({ server, result: "failed" }, failedRefreshes);
    }
    const { user, system } = process.cpuUsage();
    this.#active.set(runningCount);
    this.#cpu.inc((user + system) / 1e6);
    this.#memory.set(process.memoryUsage.rss());
    this.#started.set(Math.round(performance.timeOrigin / 1000));
    return this.#registry.metrics();
  }

  #setOnCall({ triggers, receipts, notifiers }: OnCallFigures): void {
    for (const metric of [this.#receipts, this.#attempts, this.#waiting, this.#oldest]) metric.reset();
    for (const trigger of triggers)
      for (const outcome of receiptOutcomeSchema.options) this.#receipts.inc({ trigger, outcome }, 0);
    for (const { count, ...labels } of receipts) this.#receipts.inc(labels, count);
    for (const { notifier, sent, failed, waiting, oldestAt } of notifiers) {
      this.#attempts.inc({ notifier, result: "sent" }, sent);
      this.#attempts.inc({ notifier, result: "failed" }, failed);
      this.#waiting.set({ notifier }, waiting);
      this.#oldest.set({ notifier }, oldestAt ? (Date.now() - Date.parse(oldestAt)) / 1000 : 0);
    }
  }

  #counter<Label extends string>(name: string, help: string, ...labelNames: Label[]): Counter<Label> {
    return new Counter({ name, help, labelNames, registers: [this.#registry] });
  }

  #gauge<Label extends string>(name: string, help: string, ...labelNames: Label[]): Gauge<Label> {
    return new Gauge({ name, help, labelNames, registers: [this.#registry] });
  }

  #histogram<Label extends string>(name: string, help: string, ...labelNames: Label[]): Histogram<Label> {
    return new Histogram({ name, help, labelNames, buckets: SECONDS, registers: [this.#registry] });
  }
}
