import { z } from "zod";
import type { Backend, BackendRequest } from "../backend.ts";
import { type OwnMetrics, readOwnMetrics } from "../own-metrics.ts";

export const labels = z.record(z.string(), z.string());

export type Labels = z.infer<typeof labels>;

/** A list that a server written in Go may send as null, or leave out. */
export function listOf<Item>(item: z.ZodType<Item>): z.ZodType<Item[]> {
  return z
    .array(item)
    .nullish()
    .transform((items) => items ?? []);
}

/** The requests of one tool call. It collects what they lacked, so that no tool can forget to say so. */
export class PrometheusApi {
  readonly #lacking = new Set<string>();
  readonly #remarks = new Set<string>();

  constructor(
    private readonly backend: Backend,
    private readonly signal: AbortSignal,
  ) {}

  async get<Data>(path: string, query: BackendRequest<Data>["query"], data: z.ZodType<Data>): Promise<Data> {
    const texts = listOf(z.string());
    const reply = z.object({ status: z.literal("success"), data, warnings: texts, infos: texts });
    const answer = await this.backend.send({ path: `/api/v1/${path}`, query, reply }, this.signal);
    for (const warning of answer.warnings) this.#lacking.add(`Prometheus warned: ${warning}`);
    for (const info of answer.infos) this.#remarks.add(info);
    return answer.data;
  }

  ownMetrics(): Promise<OwnMetrics> {
    return readOwnMetrics(this.backend, "prometheus", this.signal);
  }

  /** For a request that the result can do without. If it fails, the result is partial. */
  optional<Data>(what: string, request: Promise<Data>): Promise<Data | undefined> {
    return request.catch((error: Error) => void this.#lacking.add(`${what} could not be read: ${error.message}`));
  }

  /** What belongs in the result, once all requests have ended. */
  get notes(): { partial?: string; remarks?: string[] } {
    return {
      ...(this.#lacking.size > 0 && { partial: [...this.#lacking].join("; ") }),
      ...(this.#remarks.size > 0 && { remarks: [...this.#remarks].slice(0, 5) }),
    };
  }
}
