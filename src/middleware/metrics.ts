import { NO_SERVER } from "../core/kpi.ts";
import type { LogEntry } from "../core/log.ts";
import { NO_USAGE } from "../core/usage.ts";
import type { Instruments, MetricsSource } from "./prometheus.ts";

/** How many observations wait for a first scrape, before the library is loaded without one. */
const MAX_BACKLOG = 2000;
const MAX_TOOLS = 500;
const MAX_MODELS = 50;
const OTHER = "(other)";
const TOKEN_PARTS = [
  ["cached_input", "cachedInputTokens"],
  ["cache_write", "cacheWriteTokens"],
  ["reasoning", "reasoningTokens"],
  ["estimated", "estimatedTokens"],
] as const;

type Observation = (instruments: Instruments) => void;

/** The values that one label may take. Any beyond its limit count as one. */
class LabelValues {
  readonly #known = new Set<string>();

  constructor(private readonly limit: number) {}

  learn(value: string): string {
    if (this.#known.size < this.limit) this.#known.add(value);
    return this.label(value);
  }

  label(value: string): string {
    return this.#known.has(value) ? value : OTHER;
  }
}

/** One service's Prometheus figures, counted from its log. Start-up does not wait for the library that writes them. */
export class Metrics {
  readonly #tools = new LabelValues(MAX_TOOLS);
  readonly #models = new LabelValues(MAX_MODELS);
  readonly #backlog: Observation[] = [];
  #instruments: Instruments | undefined;
  #loading: Promise<Instruments> | undefined;

  constructor(private readonly source: MetricsSource) {}

  /** Counts an entry of one of `expert`'s runs. */
  observe(entry: LogEntry, expert: string): void {
    const observation = this.#observationOf(entry, expert);
    if (!observation) return;
    if (this.#instruments) observation(this.#instruments);
    else if (this.#backlog.push(observation) === MAX_BACKLOG) void this.#load();
  }

  /** In Prometheus's text format. */
  async text(): Promise<string> {
    return (await this.#load()).scrape();
  }

  #load(): Promise<Instruments> {
    this.#loading ??= import("./prometheus.ts").then(({ Instruments }) => {
      this.#instruments = new Instruments(this.source);
      for (const observation of this.#backlog.splice(0)) observation(this.#instruments);
      return this.#instruments;
    });
    return this.#loading;
  }

  /** An observation holds figures and labels only, never the entry, which may be large. */
  #observationOf(entry: LogEntry, expert: string): Observation | undefined {
    switch (entry.type) {
      case "run.started":
        return entry.reason === "recover" ? ({ recoveries }) => recoveries.inc({ expert }) : undefined;
      case "run.finished": {
        const { status, durationMs, error: { code } = {} } = entry;
        if (status === "interrupted") return ({ pauses }) => pauses.inc({ expert });
        return ({ runs, runSeconds, failures }) => {
          runs.inc({ expert, status });
          runSeconds.observe({ expert }, figure(durationMs) / 1000);
          if (code) failures.inc({ expert, code });
        };
      }
      case "model.finished": {
        const { usage = NO_USAGE, failed } = entry;
        const model = this.#models.learn(entry.model);
        return ({ modelCalls, tokens, tokenParts, cost }) => {
          if (!failed) modelCalls.inc({ expert, model });
          tokens.inc({ expert, model, type: "input" }, figure(usage.inputTokens));
          tokens.inc({ expert, model, type: "output" }, figure(usage.outputTokens));
          for (const [type, key] of TOKEN_PARTS)
            if (usage[key]) tokenParts.inc({ expert, model, type }, figure(usage[key]));
          if (usage.costUsd !== undefined) cost.inc({ expert, model }, figure(usage.costUsd));
        };
      }
      case "interrupt":
        if (entry.interrupt.toolCall) this.#tools.learn(entry.interrupt.toolCall.name);
        return undefined;
      case "tool.finished": {
        const { name, server = NO_SERVER, outcome, attempts, durationMs } = entry;
        // A model can make a name up. One is real if it is a server's, or was sent, or was put to a person.
        const tool = entry.server || attempts > 0 ? this.#tools.learn(name) : this.#tools.label(name);
        return ({ toolCalls, toolRetries, toolSeconds }) => {
          toolCalls.inc({ server, tool, outcome });
          if (attempts === 0) return;
          toolRetries.inc({ server, tool }, attempts - 1);
          toolSeconds.observe({ server, tool }, figure(durationMs) / 1000);
        };
      }
      default:
        return undefined;
    }
  }
}

/** A model of the user's own may report anything, and an observer of the log must not throw. */
function figure(value: number | undefined): number {
  return typeof value === "number" && value > 0 && value < Infinity ? value : 0;
}
