import { z } from "zod";
import type { Backend } from "./backend.ts";

/** Gives the samples of one metric. */
export type OwnMetrics = (name: string) => { labels: Record<string, string | undefined>; value: number }[];

/** Reads a backend's `/metrics`, which has faults that its API leaves out. Its metrics' names begin with `prefix`. */
export async function readOwnMetrics(backend: Backend, prefix: string, signal: AbortSignal): Promise<OwnMetrics> {
  const reply = z.string().includes(`\n${prefix}_`);
  const lines = (await backend.send({ path: "/metrics", isText: true, reply }, signal)).split("\n");
  return (name) =>
    lines
      .filter((line) => line.startsWith(`${name} `) || line.startsWith(`${name}{`))
      .map((line) => ({
        labels: Object.fromEntries(
          Array.from(line.matchAll(/[{,](\w+)="((?:[^"\\]|\\.)*)"/g), ([, label, value]) => [label, value]),
        ),
        value: Number(line.slice(line.lastIndexOf(" "))),
      }));
}

export function total(samples: readonly { value: number }[]): number {
  return samples.reduce((sum, { value }) => sum + value, 0);
}

/** A counter does not say when it grew. */
export const MAY_BE_OVER = "That may be over: ask again in a minute, and see whether the count has grown.";
