import { describe, expect, it, onTestFinished, vi } from "vitest";
import { currentConnection } from "../../src/console/api/client.ts";
import { followRun } from "../../src/console/api/follow-run.ts";
import { listen } from "../listen.ts";

const frame = (seq, type = "custom") => `id: ${seq}\nevent: ${type}\ndata: ${JSON.stringify({ seq, type })}\n\n`;

/** Follows a run at a server that meets each request with the next of `answers`. */
async function follow(...answers) {
  const asked = [];
  const { url } = await listen((request, response) => {
    asked.push({ after: request.headers["last-event-id"], link: currentConnection() });
    answers.shift()(response);
  });
  const { fetch } = globalThis;
  vi.stubGlobal("fetch", (path, init) => fetch(`${url}/${path}`, init));
  onTestFinished(() => void vi.unstubAllGlobals());
  const events = [];
  const listener = {
    after: () => events.at(-1)?.seq ?? 0,
    hasStopped: () => events.at(-1)?.type === "run.finished",
    take: (batch) => events.push(...batch),
  };
  await followRun("run_1", listener, new AbortController().signal);
  return { asked, seqs: events.map(({ seq }) => seq) };
}

describe("followRun", () => {
  it("goes on after its last whole event when a stream is cut, ends early or reports an error", async () => {
    const { asked, seqs } = await follow(
      (response) => response.write(frame(1) + frame(2).slice(0, 20), () => response.socket.end()),
      (response) => response.end(frame(2)),
      (response) => response.end(`${frame(3)}event: error\ndata: {"code":"shutting_down"}\n\n`),
      (response) => response.end(frame(4, "run.finished")),
    );
    expect(seqs).toEqual([1, 2, 3, 4]);
    expect(asked.map(({ after }) => after)).toEqual(["0", "1", "2", "3"]);
  });

  it("takes a proxy's error for an outage, and waits it out", async () => {
    const { asked } = await follow(
      (response) => response.writeHead(502).end("<h1>Bad gateway</h1>"),
      (response) => response.end(frame(1, "run.finished")),
    );
    expect([asked[1].link, currentConnection()]).toEqual(["down", "up"]);
  });

  it("gives up on a run that is gone", async () => {
    const gone = (response) => response.writeHead(404).end('{"code":"not_found","detail":"there is no run"}');
    await expect(follow(gone)).rejects.toMatchObject({ code: "not_found", message: "there is no run" });
  });
});
