import { z } from "zod";
import { BelayError } from "../../core/errors.ts";
import type { JsonObject } from "../../util/json.ts";
import { type ClusterApi, TO_ALL_NODES } from "./cluster.ts";
import { pathSegment } from "./index-name.ts";
import { someOf } from "./patterns.ts";
import { readState } from "./state.ts";

const MAX_FRAMES = 12;
const THREAD = /^ *([\d.]+)% .* usage by thread '(.*)'$/m;

/** The threads that used most CPU in half a second, busiest first, each with the top of its commonest stack. */
export async function readHotThreads(
  api: ClusterApi,
  node: string | undefined,
): Promise<{ threads: JsonObject[]; partial?: string }> {
  const all = Object.entries((await readState(api)).nodes).map(([id, { name }]) => ({ id, name }));
  const asked = all.filter(({ name }) => name === (node ?? name));
  if (asked.length === 0) {
    throw new BelayError(
      "not_found",
      `There is no node "${node}". There are ${someOf(
        all.map(({ name }) => name),
        20,
      )}.`,
    );
  }
  const path = `/_nodes${pathSegment(node && asked.map(({ id }) => id).join())}/hot_threads`;
  const text = await api({ path, query: TO_ALL_NODES, isText: true, reply: z.string() });
  const reports = text
    .split(/^::: \{/m)
    .slice(1)
    .map((report) => ({ name: report.slice(0, report.indexOf("}")), report }));
  const threads = reports.flatMap(({ name, report }) =>
    report.split(/^(?= *[\d.]+% )/m).flatMap((part) => {
      const [, cpu, thread] = THREAD.exec(part) ?? [];
      const frames = part.split(/^.*snapshot.*$/m)[1]?.match(/\S.*/g) ?? [];
      return thread ? [{ node: name, thread, cpuPercent: Number(cpu), stack: frames.slice(0, MAX_FRAMES) }] : [];
    }),
  );
  // This API leaves out a node that fails, and does not say so.
  const silent = asked.map(({ name }) => name).filter((name) => !reports.some((report) => report.name === name));
  return {
    partial: silent.length > 0 ? `These nodes gave no answer: ${someOf(silent)}.` : undefined,
    threads: threads.sort((a, b) => b.cpuPercent - a.cpuPercent),
  };
}
