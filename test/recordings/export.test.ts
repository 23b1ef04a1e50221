import { join } from "node:path";
import { openStore } from "belay";
import { replay } from "belay/testing";
import { marked } from "marked";
import { expect, it, onTestFinished, vi } from "vitest";
import { Redactor } from "../../src/recordings/secrets.ts";
import { rowsOf } from "../fixtures/format-1.ts";
import { startWorld } from "../mcp/oauth/world.ts";
import { HOOK_SECRET } from "../on-call/harness.ts";
import { expertWith } from "../service.ts";
import { call, recorder } from "./harness.ts";

it("hides every configured secret in both forms, and the recording still replays", async () => {
  const secrets = {
    url: "in/the+url&=",
    header: "header-secret",
    trigger: 'trigger"secret',
    variable: "variable-secret",
    model: "model-secret",
    file: "file-secret",
    hook: HOOK_SECRET,
  };
  const all = Object.values(secrets).join(" ");
  const address = `https://example.com/?token=${encodeURIComponent(secrets.url)}`;
  const steps = [call("ops__echo", { address, all, [secrets.header]: 1 }), `It has ${all}`];
  const env = { DEPLOY_TOKEN: secrets.variable };
  const { belay, get, playing, answer } = await recorder(steps, {
    env,
    tools: { echo: { destructive: true, run: (args) => args } },
    entry: { headers: { "X-Api-Key": secrets.header } },
    files: {
      "belay.yaml": {
        models: { other: { baseUrl: "http://127.0.0.1:1", model: "m", apiKey: secrets.model } },
        triggers: { alerts: { type: "webhook", expert: "probe", secret: secrets.trigger } },
        notifiers: { hook: { type: "webhook", url: "http://127.0.0.1:1", secret: secrets.hook } },
      },
      token: `${secrets.file}\n`,
      "mcp-config/others.json": {
        mcpServers: {
          off: { url: address, disabled: true },
          unused: { url: "http://127.0.0.1:1", isolate: "user", auth: { type: "bearer", file: "token" } },
        },
      },
    },
  });
  const { threadId } = await answer(await belay.chat("probe", `Try ${all}`), { approved: true, reason: all });
  const [json, markdown] = await Promise.all(
    ["json", "markdown"].map((format) => get(`/threads/${threadId}/export?format=${format}`)),
  );
  for (const { text } of [json, markdown]) expect(text).not.toMatch(/-secret|"secret|the.{1,3}url|whsec_/);

  const { runs, diverged } = await replay(json.body, { ...playing(steps), env });
  expect([runs[0].toolCalls[0].data.address, diverged]).toEqual(["https://example.com/?token=[hidden]", []]);
});

it("hides the tokens of a sign-in, also after a restart", async () => {
  const { ann, issuer, restart } = await startWorld();
  await ann.signIn();
  const { threadId } = (await ann.chat(`Are ${issuer.secrets.join(" and ")} still good?`)).body;
  const { text } = await (await restart()).ann.get(`/threads/${threadId}/export`);
  expect(text).toContain("Are [hidden] and [hidden] still good?");
});

it.each([
  ["cut at a-long-sec…, and more", "cut at [hidden]…, and more"],
  [`Basic ${btoa("a-long-secret")}`, "Basic [hidden]=="],
  ["Bearer 0123456789abcdef0123.", "Bearer [hidden]"],
  ["eyJhbGciOiJub25lIn0.eyJzdWIiOiJhbm4ifQ.c2ln", "[hidden]"],
  ["a-long-section… a short word", "a-long-section… a short word"],
])("turns %s into %s", (text, hidden) => {
  expect(new Redactor(["a-long-secret", "short"]).text(text)).toBe(hidden);
});

it("is for those who may read the thread", async () => {
  const keyOf = (user: string) => `the-key-of-${user}-0123456789`;
  const people = Object.entries({ ann: "acme", bob: "acme", eve: "other" });
  const apiKeys = people.map(([user, tenant]) => ({ key: keyOf(user), tenant, user }));
  const { as } = await recorder(() => "Hi.", { files: { "belay.yaml": { auth: { apiKeys } } } });
  const statuses = async (shared: boolean) => {
    const { threadId } = (await as(keyOf("ann")).chat("Hello", { shared })).body;
    return Promise.all(people.map(async ([user]) => (await as(keyOf(user)).get(`/threads/${threadId}/export`)).status));
  };
  expect([await statuses(false), await statuses(true)]).toEqual([
    [200, 404, 404],
    [200, 200, 404],
  ]);
});

it("stores a prompt once in its thread and a tool list once for all threads, and exports each change", async () => {
  const moody = expertWith({ name: "moody", prompt: (ctx) => `Be ${ctx.context.mood}.` });
  const { belay, dir, exported } = await recorder(() => "Hi.", { experts: [moody] });
  const moods = ["calm", "calm", "brief", "calm"];
  for (const mood of moods) await belay.chat("moody", "Hello", { threadId: "a", context: { mood } });
  for (const threadId of ["b", "b", "c"]) await belay.chat("probe", "Hello", { threadId });

  const setups = async (id: string) => (await exported(id)).events.filter(({ type }) => type === "setup");
  expect((await setups("a")).map(({ prompt }) => prompt)).toEqual(["Be calm.", "Be brief.", "Be calm."]);
  expect(await setups("c")).toMatchObject([
    { tools: [{ readOnly: true }, {}, { remoteName: "node.drain", approval: "always" }] },
  ]);
  const count = async (rows: string) =>
    (await rowsOf(join(dir, ".belay/belay.db"), `select count(*) as n from ${rows}`))[0].n;
  const stored = [
    "tool_lists",
    "entries where type = 'setup'",
    "entries where body like '%Be calm%'",
    "entries where body like '%node_drain%'",
  ];
  expect(await Promise.all(stored.map(count))).toEqual([2, 5, 1, 0]);
});

it("tells who settled an unknown write, and keeps what people and tools wrote from becoming markup", async () => {
  const markup = "![x](http://example.com/x) <img src=x>\n# Heading\n```";
  const steps = [call("ops__get_pod", { name: markup }), call("ops__node_drain"), markup];
  const { belay, get, post, server, answer } = await recorder(steps);
  server.fail("lose_reply", { tool: "node.drain" });
  const { threadId } = await answer(await belay.chat("probe", markup), { approved: true });
  await post(`/writes/${(await get("/writes")).body.writes[0].id}/settle`, { happened: true, note: "<b>seen</b>" });

  const { text, headers } = await get(`/threads/${threadId}/export?format=markdown`);
  expect(headers.get("content-type")).toContain("text/markdown");
  expect(text).toContain("probe sent the write `ops__node_drain {}`, approved by local. Outcome: **unknown**.");
  expect(text).toContain("local found that `ops__node_drain {}` took effect.");
  expect(marked.parse(text).match(/<(img|b|h1)\b/g)).toEqual(["<h1"]);
});

it("reads a long thread in pages and each large result alone, and fails if the thread is deleted meanwhile", async () => {
  const store = await openStore({ file: ":memory:" });
  onTestFinished(() => store.close());
  const large = "a line\n".repeat(30_000);
  const respond = ({ messages }) => (messages.length === 1 ? call("ops__logs") : "Fine.");
  const { belay, exported } = await recorder(respond, { store, tools: { logs: { readOnly: true, run: () => large } } });
  for (let turn = 0; turn < 20; turn++) await belay.chat("probe", "Go", { threadId: "t" });

  const { read } = store;
  const spy = vi.spyOn(store, "read");
  const { events } = await exported("t");
  expect(events.find(({ type }) => type === "call").result.text).toBe(large);
  expect(events.filter(({ type }) => type === "end")).toHaveLength(20);
  expect(spy.mock.calls.filter(([, { limit, large }]) => !(limit <= (large ? 1 : 200)))).toEqual([]);

  spy.mockImplementation(async (key, query) => {
    if (query.after === 50) await store.deleteThread(key);
    return read(key, query);
  });
  await expect(exported("t")).rejects.toThrow();
});

it.each(["p%40ss%20w/rd%2BZ%C3%A9", "p@ss%20w/rd+Z%c3%a9", "p%40ss+w%2frd%2bZé", "p@ss w\\/rd\\u002BZ\\u00e9"])(
  "hides a secret that an encoder wrote as %s",
  (written) => {
    expect(new Redactor(["p@ss w/rd+Zé"]).text(`?q=${written}&p%40ss`)).toBe("?q=[hidden]&p%40ss");
  },
);
