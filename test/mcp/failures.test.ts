import { describe, expect, it, vi } from "vitest";
import { listen } from "../listen.ts";
import { connect, contextOf } from "./harness.ts";
import { faulty, rawServer, serve } from "./servers.ts";

const NOT_RUN = "tool_not_run";
const MAY_HAVE_RUN = "tool_may_have_run";
const done = { content: [{ type: "text", text: "done" }] };
const stream = (response) => response.writeHead(200, { "content-type": "text/event-stream" });

/** One attempt at a write, on a server that meets it with `respond`. */
async function attemptAgainst(respond, handlers = {}) {
  const calls = vi.fn(respond);
  const server = await rawServer({ "tools/call": calls, ...handlers });
  return { result: await connect(server.entry).attempt("write"), calls: calls.mock.calls.length };
}

describe("what one attempt is known to have done", () => {
  it.each([
    [400, MAY_HAVE_RUN, true, true],
    [401, NOT_RUN, true, true],
    [403, NOT_RUN, false, false],
    [404, NOT_RUN, true, true],
    [413, NOT_RUN, false, false],
    [429, NOT_RUN, true, false],
    [303, MAY_HAVE_RUN, false, false],
    [408, MAY_HAVE_RUN, false, false],
    [409, MAY_HAVE_RUN, false, false],
    [500, MAY_HAVE_RUN, true, false],
    [503, MAY_HAVE_RUN, true, false],
  ])("HTTP %i is %s", async (status, code, retryable, stale) => {
    const { result, calls } = await attemptAgainst((_, response) =>
      response.writeHead(status, { location: "/mcp" }).end("no"),
    );
    expect(result).toMatchObject({ code, retryable, message: expect.stringContaining(`HTTP ${status}: no`) });
    expect("stale" in result.details).toBe(stale);
    expect(calls).toBe(1);
  });

  it("passes on Retry-After", async () => {
    const { result } = await attemptAgainst((_, response) => response.writeHead(429, { "retry-after": "7" }).end());
    expect(result.retryAfterMs).toBe(7000);
  });

  it.each([
    ["a dropped connection", (_, response) => response.destroy()],
    ["a stream that ends with no reply", (_, response) => stream(response).end(": bye\n\n")],
    ["a page of HTML", (_, response) => response.writeHead(200, { "content-type": "text/html" }).end("<p>Log in")],
    [
      "a reply with no result",
      ({ id }, response) => response.writeHead(200).end(JSON.stringify({ jsonrpc: "2.0", id })),
    ],
  ])("%s may have run", async (_name, respond) => {
    expect(await attemptAgainst(respond)).toMatchObject({ result: { code: MAY_HAVE_RUN }, calls: 1 });
  });

  it("a reply counts even if its envelope is sloppy", async () => {
    const { result } = await attemptAgainst(({ id }, response) =>
      response.writeHead(200).end(JSON.stringify({ jsonrpc: "2.0", id: `${id}`, result: done, error: null })),
    );
    expect(result).toEqual({ text: "done" });
  });

  it("an error reply is the tool's own error", async () => {
    const { result } = await attemptAgainst(({ id }, response) =>
      response
        .writeHead(200)
        .end(JSON.stringify({ jsonrpc: "2.0", id, error: { code: -32602, message: "no such index" } })),
    );
    expect(result).toEqual({ outcome: "error", text: "no such index" });
  });

  it("a refused connection did not run", async () => {
    const server = await rawServer({});
    const { tool } = connect(server.entry);
    const write = await tool("write");
    await server.stop();
    await expect(write.call({}, contextOf())).rejects.toMatchObject({
      code: NOT_RUN,
      message: expect.stringMatching(/^server "ops" is unreachable at 127.0.0.1:\d+: connection refused$/),
    });
  });

  it("a call on a connection that is known to be dead did not run", async () => {
    const server = await serve("websocket");
    const { tool, status } = connect(server.entry);
    const write = await tool("write");
    await server.stop();
    await expect.poll(() => status().state).toBe("down");
    await expect(write.call({}, contextOf())).rejects.toMatchObject({ code: NOT_RUN, retryable: true });
  });

  it("a call that was aborted did not run if it had not been sent, and is otherwise cancelled at the server", async () => {
    const abort = new AbortController();
    const cancelled = vi.fn();
    const server = await rawServer({
      "tools/call": () => new Promise(() => abort.abort()),
      "notifications/cancelled": cancelled,
    });
    const { attempt } = connect(server.entry);
    expect((await attempt("write", {}, contextOf({ signal: abort.signal }))).code).toBe(MAY_HAVE_RUN);
    expect((await attempt("write", {}, contextOf({ signal: abort.signal }))).code).toBe(NOT_RUN);
    await expect.poll(() => cancelled.mock.calls.length).toBe(1);
  });
});

describe("a stream that can be resumed", () => {
  let id: unknown;
  const begin = (message, response) => {
    id = message.id;
    stream(response).end("id: 1\nretry: 5\ndata:\n\n");
  };

  it("gives the reply, without the call being sent again", async () => {
    const GET = (_, response, { headers }) =>
      headers["last-event-id"] === "1"
        ? stream(response).write(`data: ${JSON.stringify({ jsonrpc: "2.0", id, result: done })}\n\n`)
        : response.writeHead(405).end();
    expect(await attemptAgainst(begin, { GET })).toEqual({ result: { text: "done" }, calls: 1 });
  });

  it.each([401, 404, 429])("may have run if the resumption gets %i", async (status) => {
    const { result } = await attemptAgainst(begin, { GET: (_, response) => response.writeHead(status).end() });
    expect(result.code).toBe(MAY_HAVE_RUN);
  });
});

describe("a redirect", () => {
  it("is followed within the origin", async () => {
    const { result } = await attemptAgainst((_, response, { url }) =>
      url === "/mcp/" ? done : response.writeHead(307, { location: "/mcp/" }).end(),
    );
    expect(result.text).toBe("done");
  });

  it("takes no request to another origin", async () => {
    const visited = vi.fn((_, response) => response.end());
    const other = await listen(visited);
    const { result } = await attemptAgainst((_, response) => response.writeHead(307, { location: other.url }).end());
    expect(result).toMatchObject({ code: NOT_RUN, retryable: false });
    expect(visited).not.toHaveBeenCalled();
  });
});

it("sends a write again on a new session if the server has forgotten the old one", async () => {
  const server = await faulty({ tools: { write: { run: () => "done" } } });
  server.fail(404);
  expect(await connect(server.entry).call("write")).toMatchObject({ outcome: "ok", attempts: 2 });
  expect(server).toMatchObject({ calls: [{ tool: "write" }], sessionsOpened: 2 });
});
