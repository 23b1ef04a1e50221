import { Paused, Stopped } from "./context.ts";

/**
 * Runs `work` on every item, `limit` at a time. Work that has begun always runs to its end, even if a sibling fails or
 * pauses, but after a failure no more begins. It then throws the most serious error: a failure, a stop, or a pause.
 */
export async function settleAll<Item, Result>(
  items: readonly Item[],
  limit: number,
  work: (item: Item, index: number) => Promise<Result>,
): Promise<Result[]> {
  const results: Result[] = [];
  const thrown: unknown[] = [];
  let hasFailed = false;
  const queue = items.entries();
  const worker = async (): Promise<void> => {
    for (const [index, item] of queue) {
      if (hasFailed) return;
      try {
        results[index] = await work(item, index);
      } catch (error) {
        thrown.push(error);
        hasFailed ||= !(error instanceof Paused);
      }
    }
  };
  await Promise.all(Array.from({ length: Math.min(limit, items.length) }, worker));
  if (thrown.length === 0) return results;
  const weight = (error: unknown): number => (error instanceof Paused ? 0 : error instanceof Stopped ? 1 : 2);
  throw thrown.reduce((worst, error) => (weight(error) > weight(worst) ? error : worst));
}
