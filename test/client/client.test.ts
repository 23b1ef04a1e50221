import { resolve } from "node:path";
import { defineModel, defineTool } from "belay";
import { ApiError, attachmentOf, createClient, type Fetch, LongInteger } from "belay/client";
import { scriptedModel } from "belay/testing";
import { build } from "vite";
import { describe, expect, it } from "vitest";
import { z } from "zod";
import { routes } from "../../src/server/app.ts";
import { listen } from "../listen.ts";
import { expertWith, startService } from "../service.ts";

const restart = defineTool({
  name: "restart",
  description: "Restarts.",
  schema: z.object({}),
  approval: true,
  run: (_arguments, { context }) => ({ id: context.id }),
});

/** An expert that asks to restart when it is told to, and otherwise says "Done." */
function serve(options = {}) {
  const model = scriptedModel(({ messages }) =>
    messages.at(-1)?.content === "restart" ? { text: "One moment.", calls: [{ name: "restart" }] } : "Done.",
  );
  return startService({ experts: [expertWith({ tools: [restart] })], model, ...options });
}

/** A client whose first request reaches the service, and then has its response replaced by what `spoil` gives. */
function spoiling(url: string, spoil: (response: Response) => Response) {
  const sent: string[] = [];
  const faulty: Fetch = async (address, init) => {
    const isFirst = sent.push(`${init.method} ${address}`) === 1;
    const response = await fetch(address, init);
    if (!isFirst) return response;
    await response.text();
    return spoil(response);
  };
  return { client: createClient({ url, fetch: faulty }), sent };
}

const lose = (): never => {
  throw new TypeError("fetch failed");
};

/** A client of a server that meets each request with the next of `answers`. */
async function scripted(answers, options = {}) {
  const asked = [];
  const { url } = await listen((req, res) => {
    asked.push({ after: req.headers["last-event-id"], key: req.headers.authorization, at: performance.now() });
    (answers[asked.length - 1] ?? answers.at(-1))(res);
  });
  return { client: createClient({ url, ...options }), asked };
}

const refuse = (status, code, headers?) => (res) =>
  res.writeHead(status, headers).end(JSON.stringify({ status, code, detail: code }));
const events = (res) => res.writeHead(200, { "content-type": "text/event-stream" });
const frame = (seq, type = "custom", rest = {}) =>
  `event: ${type}\ndata: ${JSON.stringify({ seq, type, branch: "main", ...rest })}\n\n`;
const finished = (seq, status = "completed") => frame(seq, "run.finished", { status });

async function all(items) {
  const found = [];
  for await (const item of items) found.push(item);
  return found;
}

describe("the client", () => {
  it("has a method for every route of Belay's own API, and for no other", async () => {
    const sent = new Set<string>();
    const record: Fetch = async (url, { method }) => {
      sent.add(`${method} ${new URL(url).pathname}`);
      return Response.json({ status: 404, code: "not_found", detail: "" }, { status: 404 });
    };
    const callAll = async (member) => {
      if (typeof member === "object") for (const each of Object.values(member)) await callAll(each);
      if (typeof member !== "function") return;
      const result = member("ID", ["toolCall", "attachment"].includes(member.name) ? "ID" : {});
      await expect(result.reply?.() ?? result).rejects.toMatchObject({ code: "not_found" });
    };
    await callAll(createClient({ url: "http://127.0.0.1", fetch: record }));
    // These are for OpenAI's and MCP's own clients, for issuers, and for the console's files.
    const foreign = /^\/($|assets\/|v1\/|mcp$|oauth\/|\.well-known\/)/;
    const own = routes.filter(({ path }) => !foreign.test(path));
    expect(sent).toEqual(
      new Set(own.map(({ method, path }) => `${method.toUpperCase()} ${path.replace(/:\w+/g, "ID")}`)),
    );
  });

  it("is bundled for a browser with no server code and no module of Node's", async () => {
    const root = resolve(import.meta.dirname, "../..");
    const { output } = await build({
      configFile: false,
      logLevel: "silent",
      build: { write: false, rolldownOptions: { input: `${root}/src/client.ts`, preserveEntrySignatures: "strict" } },
    });
    const modules = output
      .flatMap(({ moduleIds }) => moduleIds)
      .map((id) => id.replace(/.*\/(src|node_modules)\//, ""));
    const allowed = /^(client[./]|util\/|core\/(errors|branch)\.ts|(eventsource-parser|p-retry|is-network-error)\/)/;
    expect(modules).toContain("client/run-stream.ts");
    expect(modules.filter((id) => !allowed.test(id))).toEqual([]);
    expect(output.flatMap(({ imports }) => imports)).toEqual([]);
  });

  it("chats, approves, keeps long integers, pages, downloads and deletes", async () => {
    const client = createClient({ url: `${(await serve()).url}/api/v1/` });
    const id = new LongInteger("9007199254740993");
    const { threadId, runId, interrupts } = await client.chat("probe", { message: "restart", context: { id } });
    const reply = await client.resume(threadId, { answers: { [interrupts[0].id]: { approved: true } } });
    expect(reply).toEqual(await client.runs.get(runId));
    expect(reply.toolCalls[0].data).toStrictEqual({ id });

    const replayed = await all(client.runs.follow(runId));
    expect(replayed.flatMap(({ status }) => status ?? [])).toEqual(["interrupted", "completed"]);
    const late = client.runs.follow(runId, { after: replayed.at(-1).seq });
    expect([await all(late), late.text]).toEqual([[], "Done."]);

    expect((await client.threads.messages(threadId, { limit: 3 })).messages).toHaveLength(3);
    const roles = (await all(client.threads.messages(threadId, { limit: 3 }))).map(({ role }) => role);
    expect(roles).toEqual(["user", "assistant", "tool", "assistant"]);
    expect(await (await client.writes.csv()).text()).toContain("restart");
    await client.threads.delete(threadId);
    const gone = await client.threads.get(threadId).catch((error) => error);
    expect(gone).toBeInstanceOf(ApiError);
    expect(gone).toMatchObject({ code: "not_found", status: 404, inDoubt: false });
    await expect(client.chat("probe", { message: " " })).rejects.toMatchObject({ details: { field: "message" } });
  });

  it("encodes an attachment of any length", async () => {
    const bytes = Buffer.from(Array.from({ length: 200_001 }, (_, at) => at % 251));
    const attachment = await attachmentOf(new File([bytes], "a.bin", { type: "text/csv" }));
    expect(attachment).toEqual({ name: "a.bin", mimeType: "text/csv", base64: bytes.toString("base64") });
  });

  it("attaches a file by its bytes, whatever type a browser has guessed from its name", async () => {
    const { url } = await serve();
    const client = createClient({ url });
    const send = async (...files: File[]) =>
      client.chat("probe", { message: "Look.", attachments: await Promise.all(files.map(attachmentOf)) });
    const { threadId } = await send(
      new File(["puts 1"], "app.rb", { type: "application/x-ruby" }),
      new File(["From: cron"], "mail.eml", { type: "message/rfc822" }),
      new File([Buffer.from("89504e470d0a1a0a0000000d49484452", "hex")], "graph.jpg", { type: "image/jpeg" }),
    );
    const [{ attachments }] = (await client.threads.messages(threadId)).messages;
    expect(attachments.map(({ mimeType }) => mimeType)).toEqual(["text/plain", "text/plain", "image/png"]);
    const pdf = new File(["%PDF-1.7\n%", Uint8Array.of(0xe2, 0xe3)], "a.pdf", { type: "application/pdf" });
    await expect(send(pdf)).rejects.toThrow('"a.pdf" is a PDF');
  });

  it("names an argument that no request can carry, and sends nothing", async () => {
    const { client, asked } = await scripted([refuse(404, "not_found")]);
    expect(() => createClient({ url: "localhost:8787" })).toThrow("url should look like");
    for (const id of ["", ".", "..", undefined]) await expect(client.threads.get(id)).rejects.toThrow("is not an id");
    await expect(createClient({ url: client.url, apiKey: "a key" }).me()).rejects.toThrow("apiKey has a space");
    await expect(client.start("a", { message: "Hi" }, { idempotencyKey: "ключ" })).rejects.toThrow("idempotency-key");
    expect(asked).toEqual([]);
  });
});

describe("a request that fails", () => {
  it("is sent again after a lost reply only if that cannot do it twice", async () => {
    const { url } = await serve();
    const client = createClient({ url });
    const chat = spoiling(url, lose);
    const { threadId, interrupts } = await chat.client.chat("probe", { message: "restart" });
    expect(chat.sent).toHaveLength(2);
    expect((await client.threads.list()).threads).toHaveLength(1);

    for (const send of [
      (client) => client.resume(threadId, { answers: { [interrupts[0].id]: { approved: true } } }),
      (client) => client.threads.addNote(threadId, { text: "Once." }),
      (client) => client.threads.cancel(threadId),
      (client) => client.writes.settle("write", { happened: true }),
      (client) => client.triggers.send("alerts", {}),
      (client) => client.threads.delete(threadId),
    ]) {
      const { client, sent } = spoiling(url, lose);
      await expect(send(client)).rejects.toMatchObject({ code: "unreachable", inDoubt: true });
      expect(sent).toHaveLength(1);
    }
  });

  it("waits as long as Retry-After says, with a fresh key, unless that is very long", async () => {
    const keys = ["old", "new"];
    const answers = [refuse(429, "rate_limited", { "retry-after": 1 }), (res) => res.end("{}")];
    const { client, asked } = await scripted(answers, { apiKey: async () => keys.shift() });
    await client.threads.addNote("t", { text: "A refused request did nothing." });
    expect(asked.map(({ key }) => key)).toEqual(["Bearer old", "Bearer new"]);
    expect(asked[1].at - asked[0].at).toBeGreaterThan(990);

    const far = await scripted([refuse(429, "rate_limited", { "retry-after": 3600 })]);
    await expect(far.client.me()).rejects.toMatchObject({ code: "rate_limited", retryAfterMs: 3_600_000 });
  });

  it("stays in doubt if a later attempt is refused", async () => {
    const { client } = await scripted([(res) => res.destroy(), refuse(401, "unauthenticated")]);
    await expect(client.start("a", { message: "Hi" })).rejects.toMatchObject({ status: 401, inDoubt: true });
  });

  it("tells silence, a page that is not Belay's, and the caller's abort apart", async () => {
    const { client } = await scripted([(res) => res.end("<html>"), () => {}], { retries: 0 });
    await expect(client.me()).rejects.toThrow("does not answer as Belay does (HTTP 200)");
    await expect(client.me({ timeoutMs: 20 })).rejects.toThrow(/cannot reach .*: it does not answer/);
    await expect(client.me({ signal: AbortSignal.timeout(20) })).rejects.toMatchObject({ name: "TimeoutError" });
  });
});

describe("a stream", () => {
  it("goes on after its last whole event when it is cut, ends early, reports an error or meets a proxy", async () => {
    const { client, asked } = await scripted([
      (res) => events(res).write(finished(1, "interrupted") + frame(2).slice(0, 20), () => res.socket.end()),
      (res) => events(res).end(frame(2)),
      (res) =>
        events(res).end(frame(3) + frame(undefined, "error", { status: 503, code: "shutting_down", detail: "" })),
      (res) => res.writeHead(502).end("<h1>Bad gateway</h1>"),
      (res) => events(res).end(finished(4)),
    ]);
    const seen = (await all(client.runs.follow("r"))).map(({ seq, type }) => seq ?? type);
    expect(seen).toEqual([1, 2, 3].flatMap((seq) => [seq, "reconnecting", "reconnected"]).concat(4));
    expect(asked.map(({ after }) => after)).toEqual(["0", "1", "2", "3", "3"]);
  });

  it("keeps its text through an outage, then withdraws it, and leaves out a sub-agent's", async () => {
    const delta = (text, branch = "main") => frame(undefined, "text.delta", { text, branch });
    const { client } = await scripted([
      (res) => events(res).end(frame(1) + delta("Aside", "main/@helper") + delta("Lo") + delta("st")),
      (res) => events(res).end(delta("New") + frame(2, "run.finished", { status: "completed", answer: "New." })),
    ]);
    const stream = client.runs.follow("r");
    const shown = [];
    for await (const { type } of stream) shown.push(`${type}: ${stream.text}`);
    expect(shown.slice(1)).toEqual([
      ...["text.delta: ", "text.delta: Lo", "text.delta: Lost", "reconnecting: Lost", "reconnected: Lost"],
      ...["text.reset: Lost", "text.reset: ", "text.delta: New", "run.finished: New."],
    ]);
  });

  it("gives up on a run that is gone, after reconnectMs, or when it is aborted", async () => {
    const gone = await scripted([refuse(404, "not_found")]);
    await expect(gone.client.runs.follow("r").reply()).rejects.toMatchObject({ code: "not_found" });
    const { client } = await scripted([refuse(503, "shutting_down")]);
    const brief = client.runs.follow("r", { reconnectMs: 300 });
    await expect(brief.reply()).rejects.toMatchObject({ code: "shutting_down", details: { runId: "r" } });
    const leave = new AbortController();
    const left = client.runs.follow("r", { signal: leave.signal });
    const read = async () => {
      for await (const _event of left) leave.abort(new Error("left"));
    };
    await expect(read()).rejects.toThrow("left");
  });

  it("does not repeat a run's earlier events if it is cut right after a resume", async () => {
    const { url } = await serve();
    const { threadId, interrupts } = await createClient({ url }).chat("probe", { message: "restart" });
    const { client } = spoiling(url, (response) => new Response("", response));
    const stream = await client.streamResume(threadId, { answers: { [interrupts[0].id]: { approved: true } } });
    const contents = (await all(stream)).flatMap(({ message }) =>
      message?.role === "assistant" ? message.content : [],
    );
    expect(contents).toEqual(["Done."]);
  });

  it("neither repeats nor loses text across a restart, and can be cancelled", async () => {
    const writing = (text: string) =>
      defineModel({
        name: "slow",
        async *stream({ signal }) {
          yield { type: "text", text };
          await new Promise((resolve) => signal.addEventListener("abort", resolve));
          signal.throwIfAborted();
        },
      });
    const { url, dir, belay } = await serve({ model: writing("First try") });
    const stream = await createClient({ url }).stream("probe", { message: "Hi" });
    const shown = [];
    let appended = "";
    for await (const event of stream) {
      if (event.type === "text.reset") appended = "";
      if (event.type === "text.delta") appended += event.text;
      if (event.type === "text.delta") shown.push([stream.text, appended]);
      if (event.text === "First try") await belay.close();
      if (event.type === "reconnecting") await serve({ dir, port: Number(new URL(url).port), model: writing("Again") });
      if (event.text === "Again") await stream.cancel();
    }
    expect(shown).toEqual(["First try", "Again"].map((text) => [text, text]));
    expect(await stream.reply()).toMatchObject({ status: "cancelled" });
  });
});
