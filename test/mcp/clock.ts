import { onTestFinished, vi } from "vitest";

/** Moves a clock on until the test ends, without touching the timers that sockets need. */
export function skip(clock: { now(): number }, ms: number) {
  const now = vi.isMockFunction(clock.now) ? clock.now.getMockImplementation() : clock.now.bind(clock);
  const spy = vi.spyOn(clock, "now").mockImplementation(() => now() + ms);
  onTestFinished(() => spy.mockRestore());
}
