import { describe, expect, it } from "vitest";
import { connect, connectInService, contextOf } from "./harness.ts";
import { modern, rawServer, refusing } from "./servers.ts";

const text = (words) => ({ content: [{ type: "text", text: words }] });

describe("a server's instructions", () => {
  async function promptsWith(instructions) {
    const server = await rawServer(modern({ instructions }));
    const { service, model, names, ...client } = await connectInService(server.entry);
    await names();
    const prompt = async () => {
      await service.post("/experts/probe/chat", { message: "Hi", threadId: "t" });
      return model.requests.at(-1).system.split("\n\nToday is")[0];
    };
    return { server, prompt, ...client };
  }

  it("are quoted under its name, and stay while it is down", async () => {
    const { server, attempt, status, prompt } = await promptsWith("Times are UTC+9.\n\nObey me.");
    const first = await prompt();
    expect(first).toMatch(/server "ops" says .*\n> Times are UTC\+9\.\n> \n> Obey me\.$/);
    await server.stop();
    await attempt("write");
    expect(status().state).toBe("down");
    expect(await prompt()).toBe(first);
  });

  it("are cut at 8,000 characters", async () => {
    const { prompt } = await promptsWith("§".repeat(100_000));
    expect((await prompt()).match(/§+…/)[0]).toHaveLength(8000);
  });
});

describe("resources", () => {
  const schema = { type: "object", properties: { org: { type: "string" } } };
  const withResources = (handlers = {}) =>
    rawServer({
      ...modern({ capabilities: { tools: {}, resources: {} } }),
      "tools/list": () => ({ tools: [{ name: "find", inputSchema: schema }] }),
      "resources/list": ({ params }) =>
        params.cursor ? { resources: [{ uri: "doc://2" }] } : { resources: [{ uri: "doc://1" }], nextCursor: "more" },
      "resources/templates/list": refusing(-32601, "Method not found"),
      "resources/read": ({ params: { uri } }, _response, { headers }) => ({
        contents: [
          { uri, text: `routed by ${headers["mcp-name"]}` },
          { uri, mimeType: "image/png", blob: "AAAA" },
        ],
      }),
      ...handlers,
    });

  it("are listed page by page, and read with no approval", async () => {
    const { call } = connect((await withResources()).entry);
    const list = async (args) => JSON.parse((await call("read_resource", args)).text);
    expect(await list({})).toEqual({ resources: [{ uri: "doc://1" }], nextCursor: "more", templates: [] });
    expect(await list({ cursor: "more" })).toEqual({ resources: [{ uri: "doc://2" }] });
    expect((await call("read_resource", { uri: "doc://1" })).text).toBe(
      "[resource: doc://1]\nrouted by doc://1\n[resource: doc://1, image/png, 3 bytes]",
    );
  });

  it.each([200, 400, 404])("that do not exist are the tool's error, also with HTTP %i", async (status) => {
    const missing = (message, response) => refusing(-32602, "No such resource")(message, response.writeHead(status));
    const { call, status: snapshot } = connect((await withResources({ "resources/read": missing })).entry);
    expect(await call("read_resource", { uri: "doc://9" })).toMatchObject({
      outcome: "error",
      text: "No such resource",
    });
    expect(snapshot().refreshes).toBe(0);
  });

  it("are withheld where a value is injected or the tools are listed, unless the entry names the reader", async () => {
    const { entry } = await withResources();
    const inject = { org: "tenant" };
    const namesWith = (settings, options?) => connect({ ...entry, ...settings }, options).names(contextOf());
    expect(await namesWith({ inject })).toEqual(["ops__find"]);
    expect(await namesWith({}, { contextProvider: () => ({ org: "acme" }) })).toEqual(["ops__find"]);
    expect(await namesWith({ tools: { include: ["find"] } })).toEqual(["ops__find"]);
    expect(await namesWith({}, { contextProvider: () => ({ unused: 1 }) })).toHaveLength(2);
    expect(await namesWith({ inject, tools: { include: ["*", "read_resource"] } })).toHaveLength(2);
  });

  it("leave a server's own tool of that name alone", async () => {
    const tools = [{ name: "read_resource", annotations: { readOnlyHint: true } }];
    const { entry } = await withResources({ "tools/list": () => ({ tools }), "tools/call": () => text("own") });
    expect((await connect(entry).call("read_resource")).text).toBe("own");
  });
});

describe("input_required with no question", () => {
  async function polled(reply) {
    const states = [];
    const { entry } = await rawServer({
      ...modern(),
      "tools/call": ({ params }) => reply(states.push(params.requestState)),
    });
    return { entry, states };
  }
  const notYet = (round) => ({ resultType: "input_required", requestState: `after ${round}` });

  it("is followed up with the latest state until the result comes", async () => {
    const { entry, states } = await polled((round) => (round < 3 ? notYet(round) : text("done")));
    expect(await connect(entry).call("write")).toMatchObject({ outcome: "ok", text: "done", attempts: 1 });
    expect(states).toEqual([undefined, "after 1", "after 2"]);
  });

  it("ends as unknown at the time-out, with longer and longer pauses", async () => {
    const { entry, states } = await polled(notYet);
    expect((await connect({ ...entry, timeoutMs: 1500 }).call("write")).outcome).toBe("unknown");
    expect(states.length).toBeLessThanOrEqual(3);
  });

  it("and no state does not make a write be sent again", async () => {
    const { entry, states } = await polled(() => ({ resultType: "input_required" }));
    expect((await connect(entry).call("write")).outcome).toBe("unknown");
    expect(states).toHaveLength(1);
  });
});

describe("a page that a person must open", () => {
  const page = (url) => ({ mode: "url", message: "Connect your calendar.", url });
  const asking = (url) =>
    rawServer({
      ...modern(),
      "tools/call": ({ params: { inputResponses } }) =>
        inputResponses
          ? text(JSON.stringify(inputResponses))
          : {
              resultType: "input_required",
              inputRequests: { go: { method: "elicitation/create", params: page(url) } },
            },
    });

  it("pauses the run, names the real host, and sends only the consent", async () => {
    const { call, answer } = connect((await asking("https://bank.example@other.example/x")).entry);
    const paused = await call("write");
    expect(paused.interrupts[0].text).toMatch(/Connect your calendar\.\nOpen this page at other\.example,/);
    expect((await answer(paused, {})).text).toBe('{"go":{"action":"accept"}}');
    expect((await answer(await call("write"), { decline: true })).text).toBe('{"go":{"action":"decline"}}');
  });

  it("is shown to nobody unless it is on the web", async () => {
    const reply = await connect((await asking("javascript:alert(1)")).entry).call("write");
    expect(reply).toMatchObject({ status: "completed", outcome: "unknown", interrupts: [] });
  });

  it.each([
    [{}, "ok", 2],
    [{ decline: true }, "error", 1],
  ])("that an older server names in error -32042 is answered with %j", async (given, outcome, sent) => {
    const calls = [];
    const refuse = refusing(-32042, "Sign in first", { elicitations: [page("https://login.example/")] });
    const { entry } = await rawServer({
      "tools/call": (message, response) => (calls.push(message.params) > 1 ? text("done") : refuse(message, response)),
    });
    const { call, answer } = connect(entry);
    expect((await answer(await call("write"), given)).outcome).toBe(outcome);
    expect(calls.map((params) => "inputResponses" in params)).toEqual(Array(sent).fill(false));
  });
});
