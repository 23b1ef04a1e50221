import type { Logger } from "../core/logger.ts";
import type { Middleware } from "../core/middleware.ts";
import type { Env } from "./otlp.ts";

export interface Tracing {
  middleware: Middleware;
  /** Sends the spans that are left, waiting a few seconds at most. */
  close(): Promise<void>;
}

/** Nothing, and nothing is loaded, unless the standard `OTEL_*` variables ask for traces. */
export async function startTracing(env: Env, logger: Logger): Promise<Tracing | undefined> {
  const hasEndpoint = env.OTEL_EXPORTER_OTLP_TRACES_ENDPOINT || env.OTEL_EXPORTER_OTLP_ENDPOINT;
  const exporters = env.OTEL_TRACES_EXPORTER?.trim().toLowerCase() || (hasEndpoint ? "otlp" : "none");
  if (exporters === "none" || isOn(env.OTEL_SDK_DISABLED)) return undefined;
  const [{ openTracer }, { spans }] = await Promise.all([import("./otlp.ts"), import("./spans.ts")]);
  const opened = await openTracer(exporters.split(/\s*,\s*/), env, logger);
  // These variables are often set for a whole cluster, so one that Belay cannot follow must not keep it from starting.
  if ("problem" in opened) {
    logger.warn({}, `tracing is off: ${opened.problem}`);
    return undefined;
  }
  const withContent = isOn(env.OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT);
  return { middleware: spans(opened.tracer, withContent), close: opened.close };
}

function isOn(value: string | undefined): boolean {
  return value?.trim().toLowerCase() === "true";
}
