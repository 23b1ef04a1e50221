import type { Tracer } from "@opentelemetry/api";
import { parseKeyPairsIntoRecord } from "@opentelemetry/core";
import { defaultResource, resourceFromAttributes } from "@opentelemetry/resources";
import {
  AlwaysOffSampler,
  AlwaysOnSampler,
  BatchSpanProcessor,
  ParentBasedSampler,
  type Sampler,
  type SpanExporter,
  TraceIdRatioBasedSampler,
  TracerProvider,
} from "@opentelemetry/sdk-trace";
import { messageOf } from "../core/errors.ts";
import type { Logger } from "../core/logger.ts";
import { waitAtMost } from "../util/abort.ts";

export type Env = Readonly<Record<string, string | undefined>>;

const FLUSH_MS = 3000;

const PROTOCOLS = {
  "http/protobuf": () => import("@opentelemetry/exporter-trace-otlp-proto"),
  "http/json": () => import("@opentelemetry/exporter-trace-otlp-http"),
};

/**
 * A tracer that exports as `env` says, or why there can be none. The SDK would read only the process's environment,
 * which lacks the project's `.env`. Nothing is registered globally: an application around Belay keeps its own set-up.
 */
export async function openTracer(
  exporters: readonly string[],
  env: Env,
  logger: Logger,
): Promise<{ tracer: Tracer; close(): Promise<void> } | { problem: string }> {
  const otlp = (key: string): string | undefined =>
    (env[`OTEL_EXPORTER_OTLP_TRACES_${key}`] || env[`OTEL_EXPORTER_OTLP_${key}`])?.trim();
  const base = env.OTEL_EXPORTER_OTLP_ENDPOINT?.trim() || "http://localhost:4318";
  const url = env.OTEL_EXPORTER_OTLP_TRACES_ENDPOINT?.trim() || `${base.replace(/\/$/, "")}/v1/traces`;
  const protocol = otlp("PROTOCOL") || "http/protobuf";
  if (!exporters.includes("otlp")) return { problem: 'OTEL_TRACES_EXPORTER must be "otlp" or "none"' };
  if (protocol !== "http/protobuf" && protocol !== "http/json") {
    return { problem: `OTEL_EXPORTER_OTLP_PROTOCOL must be "http/protobuf" or "http/json", not "${protocol}"` };
  }
  if (!/^https?:\/\//i.test(url) || !URL.canParse(url)) {
    return { problem: "OTEL_EXPORTER_OTLP_ENDPOINT must be an http:// or https:// URL" };
  }

  const { OTLPTraceExporter } = await PROTOCOLS[protocol]();
  const exporter = new OTLPTraceExporter({
    url,
    headers: {
      ...parseKeyPairsIntoRecord(env.OTEL_EXPORTER_OTLP_HEADERS),
      ...parseKeyPairsIntoRecord(env.OTEL_EXPORTER_OTLP_TRACES_HEADERS),
    },
    timeoutMillis: positive(otlp("TIMEOUT")),
  });
  const attributes = { "service.name": "belay", ...parseKeyPairsIntoRecord(env.OTEL_RESOURCE_ATTRIBUTES) };
  if (env.OTEL_SERVICE_NAME) attributes["service.name"] = env.OTEL_SERVICE_NAME;
  const batches = new BatchSpanProcessor({
    exporter: reporting(exporter, logger),
    scheduledDelayMillis: positive(env.OTEL_BSP_SCHEDULE_DELAY),
    maxQueueSize: positive(env.OTEL_BSP_MAX_QUEUE_SIZE),
    maxExportBatchSize: positive(env.OTEL_BSP_MAX_EXPORT_BATCH_SIZE),
  });
  const provider = new TracerProvider({
    resource: defaultResource().merge(resourceFromAttributes(attributes)),
    sampler: samplerOf(env),
    spanProcessors: [batches],
  });
  return {
    tracer: provider.getTracer("belay"),
    close: async () => void (await waitAtMost(provider.shutdown(), FLUSH_MS)),
  };
}

function samplerOf({ OTEL_TRACES_SAMPLER: name = "", OTEL_TRACES_SAMPLER_ARG: argument }: Env): Sampler {
  if (name.endsWith("always_off")) return new AlwaysOffSampler();
  const ratio = Number.parseFloat(argument ?? "");
  const root =
    name.endsWith("traceidratio") && ratio >= 0 ? new TraceIdRatioBasedSampler(ratio) : new AlwaysOnSampler();
  return new ParentBasedSampler({ root });
}

/** The SDK drops what it cannot send without a word. This logs it, once for each outage. */
function reporting(exporter: SpanExporter, logger: Logger): SpanExporter {
  let isFailing = false;
  return {
    export: (spans, done) =>
      exporter.export(spans, (result) => {
        if (result.error && !isFailing) logger.warn({}, `traces could not be exported: ${messageOf(result.error)}`);
        isFailing = result.error !== undefined;
        done(result);
      }),
    shutdown: () => exporter.shutdown(),
  };
}

function positive(text: string | undefined): number | undefined {
  return Number(text) > 0 ? Number(text) : undefined;
}
