import { readFileSync } from "node:fs";
import { scriptedModel } from "belay/testing";
import { describe, expect, it, onTestFinished, vi } from "vitest";
import { parse } from "yaml";
import { checkSlack } from "../../src/cli/doctor/slack.ts";
import { silentLogger } from "../../src/core/logger.ts";
import { openStore } from "../../src/store/open-store.ts";
import { expertWith, startService } from "../service.ts";
import { call, keyOf, yes } from "../teams/team.ts";
import { alert, ended, group, startAlone } from "./harness.ts";
import { describeSlack, failNext, startWithSlack } from "./slack.ts";
import { APP_TOKEN, BOT_TOKEN, buttonsOf, linksOf, OTHER_CHANNEL, shown, startSlack } from "./slack-stand-in.ts";

describeSlack(startAlone);

const start = (settings?: object) => startWithSlack(startAlone, settings);
const restarting = (args?: object) => ({ prompt: call("restart", args) });

describe("a post", () => {
  it("has the title, the finding, its gaps and the link in the first message", async () => {
    const model = scriptedModel(({ messages }) =>
      messages.at(-1).role === "tool" ? "The **disk** is full." : { calls: [{ name: "nope" }] },
    );
    const { slack, fire } = await start({ expert: { model } });
    await fire();
    expect(shown(await slack.shows("DiskFull"))).toMatch(
      /DiskFull.*\nThe disk is full\.\n+Gaps in this answer\nnope: .+\nOpen in Belay$/,
    );
  });

  it.each([
    [9000, "word0 "],
    [40_000, "The answer is cut here."],
  ])("splits an answer of %i characters, and marks a cut", async (length, expected) => {
    const words = Array.from({ length: length / 8 }, (_, n) => `word${n}`);
    const { slack, fire, drained } = await start({ says: words.join(" ") });
    failNext(slack, "chat.postMessage", undefined, { losesReply: true });
    await fire();
    await slack.shows(expected);
    await drained();
    const posted = slack.posts.flatMap((message) => shown(message).match(/word\d+/g));
    expect(posted).toEqual(length === 9000 ? words : words.slice(0, Math.max(1000, posted.length)));
    expect(slack.posts.filter(({ isInChannel }) => isInChannel)).toHaveLength(1);
    expect(linksOf(slack.posts.at(-1))).toHaveLength(1);
  });

  it("cuts long arguments with a mark and a link, shows hidden characters, and keeps the buttons", async () => {
    const { slack, fire } = await start({ trigger: restarting({ a: "x\u202ey", b: "<".repeat(5000) }) });
    await fire();
    const question = await slack.shows("The arguments are cut here.");
    expect([buttonsOf(question).length, linksOf(question).length]).toEqual([2, 1]);
    expect(shown(question)).toContain("x\\u202ey");
  });

  it.each([0, 1, 2])(
    "pages nobody, and reads as written, after Slack has refused %i of its forms",
    async (refusals) => {
      const line = "<!here> <@UANN> <!subteam^S1> @channel x < 3 && y > 4";
      const model = scriptedModel(() => ({ text: line, calls: [{ name: "restart", arguments: { line } }] }));
      const { slack, send } = await start({ expert: { model } });
      const isRefused = ({ blocks }) => (blocks.includes("rich_text") ? refusals > 0 : blocks !== "[]" && refusals > 1);
      slack.fault = (method, args) =>
        method.startsWith("chat.") && isRefused(args) ? { error: "invalid_blocks" } : undefined;
      await send(group("g", alert("<!channel>")));
      const question = await slack.shows("Approval needed");
      expect(buttonsOf(question)).toHaveLength(refusals < 2 ? 2 : 0);
      expect(slack.posts).toMatchObject(Array(2).fill({ pages: false, unfurls: false }));
      for (const message of slack.posts) {
        expect(shown(message).replaceAll("\u200b", "")).toContain(line);
        expect(JSON.stringify(message)).toContain("https://belay.example.com/#/threads/");
      }
    },
  );

  it.each([
    [{ error: "is_archived" }, "Slack answered is_archived: unarchive the channel"],
    [{ error: `<html>Bearer ${BOT_TOKEN}</html>` }, "did not come from Slack's API"],
    [{ status: 429, headers: { "retry-after": "1" } }, "a pause of 1 s"],
    [{ status: 503 }, "HTTP 503"],
  ])("that fails with %j is shown with its reason, and sent later", async (fault, reason) => {
    const { slack, fire, notices, drained, model } = await start();
    slack.fault = (method) => (method === "chat.postMessage" ? fault : undefined);
    await fire();
    await expect.poll(notices).toMatchObject([{ status: "retrying", error: expect.stringContaining(reason) }]);
    slack.fault = () => undefined;
    await drained();
    expect([slack.posts.length, model.requests.length]).toEqual([1, 1]);
  });

  it("is given up if Slack refuses it even as plain text", async () => {
    const { slack, fire, notices } = await start();
    slack.fault = (method) => (method === "chat.postMessage" ? { error: "msg_too_long" } : undefined);
    await fire();
    await expect.poll(notices).toMatchObject([{ status: "failed", error: expect.stringContaining("msg_too_long") }]);
  });

  it("is found after a lost reply, behind several pages of other messages", async () => {
    const { slack, fire, drained } = await start();
    const afterwards = () => Array.from({ length: 40 }, () => slack.write("UEVE", "chatter"));
    failNext(slack, "chat.postMessage", { losesReply: true, afterwards });
    await fire();
    await drained();
    expect(slack.posts).toHaveLength(1);
  });

  it("still goes out if the app may not read the channel", async () => {
    const { slack, fire } = await start();
    slack.scopes = ["chat:write"];
    failNext(slack, "chat.postMessage", { status: 503 });
    await fire();
    expect(await slack.shows("DiskFull")).toBeDefined();
  });

  it("goes to the channel, once, if someone has deleted the thread", async () => {
    const { slack, fire, reaches, ann, drained } = await start({ trigger: restarting() });
    const fired = await fire();
    const [{ id }] = (await reaches("interrupted", fired)).interrupts;
    await drained();
    slack.messages.length = 0;
    failNext(slack, "chat.postMessage", undefined, { losesReply: true });
    await ann.post(`/threads/${fired.threadId}/resume`, yes(id));
    await drained();
    expect(slack.posts.map(shown)).toEqual([expect.stringMatching(/DiskFull.*\nsaw: restart ran/)]);
  });

  it("tells of a recovery that comes before the first finding", async () => {
    const { slack, fire, send, drained, release } = await start({ trigger: { prompt: call("hold") } });
    await fire("Blip");
    await send(group("Blip", ended("Blip")));
    await drained();
    release();
    const finding = await slack.shows("saw:");
    expect(shown(slack.posts[0])).toMatch(/^Blip.*\nResolved/);
    expect(finding).toMatchObject({ thread_ts: slack.posts[0].ts, isInChannel: true });
  });

  it("tells of a storm once, and not of the end of what it never showed", async () => {
    const { slack, fire, send, drained } = await start({ trigger: { maxRunsPerHour: 0 } });
    for (const name of ["First", "Second"]) await fire(name);
    await send(group("Second", ended("Second")));
    await drained();
    expect(slack.posts.map(shown)).toEqual([expect.stringMatching(/First.*\n.*started no run.*maxRunsPerHour/)]);
  });
});

describe("a question", () => {
  it.each([
    ["is not an approval", { trigger: { prompt: call("ask") } }, "A question waits in Belay\nWhich?"],
    ["is posted with no appToken", { trigger: restarting(), notifier: { appToken: undefined } }, "Approval needed"],
    ["has expired", { trigger: { ...restarting(), approvalTimeoutMs: 1 } }, "Expired, because nobody answered"],
  ])("has a link and no buttons if it %s", async (_what, settings, text) => {
    const { slack, fire } = await start(settings);
    await fire();
    const question = await slack.shows(text);
    expect([buttonsOf(question), linksOf(question).length]).toEqual([[], 1]);
  });

  it("loses its buttons when its run is cancelled", async () => {
    const { slack, fire, root } = await start({ trigger: restarting() });
    const { threadId } = await fire();
    const question = await slack.shows("Approval needed");
    await root.post(`/threads/${threadId}/cancel`);
    await slack.shows("The run was cancelled");
    expect([shown(question), buttonsOf(question)]).toEqual([expect.stringMatching(/^Withdrawn/), []]);
  });

  it("never has buttons if it was decided while Slack was down", async () => {
    const { slack, fire, reaches, ann, drained } = await start({ trigger: restarting() });
    slack.fault = () => ({ status: 503 });
    const fired = await fire();
    await ann.post(`/threads/${fired.threadId}/resume`, yes((await reaches("interrupted", fired)).interrupts[0].id));
    slack.fault = () => undefined;
    await drained();
    await slack.shows("Approved by ann");
    expect(JSON.stringify(slack.calls)).not.toContain("button");
  });
});

describe("a mention", () => {
  it("reaches the expert as it was typed", async () => {
    const { slack, model } = await start();
    await slack.mention(
      "UANN",
      "ask <@UBOB> in <#C1|db>: is <http://db.io|db.io> &lt; 3 &amp;&amp; <https://a.io/?b|up>?",
    );
    await slack.shows("For ann");
    expect(model.requests[0].messages.at(-1).content).toContain(
      "ask @bob in #db: is db.io < 3 && up (https://a.io/?b)?",
    );
  });

  it("is ignored from a bot or another channel, and refused from a stranger or with no text", async () => {
    const { slack, root, told } = await start();
    for (const rest of [{ bot_id: "B1" }, { channel: OTHER_CHANNEL }]) {
      expect((await slack.mention("UANN", "hello", rest)).isAcknowledged).toBe(true);
    }
    expect(await slack.deliver({ type: "interactive", payload: { type: "shortcut" } })).toBe(true);
    await slack.mention("UNOBODY", "hello");
    expect(await told()).toMatchObject({ user: "UNOBODY", text: expect.stringContaining("is not under") });
    await slack.mention("UANN", "");
    expect((await told()).text).toContain("Write your message");
    expect(await root.threadIds()).toEqual([]);
  });

  it("is refused in an incident that is not open to that user, and waits behind an approval", async () => {
    const { slack, fire, told, done } = await start({ trigger: { ...restarting(), shared: ["on-call"] } });
    await fire();
    const question = await slack.shows("Approval needed");
    const { thread_ts } = question;
    await slack.mention("UEVE", "hello", { thread_ts });
    expect(await told()).toMatchObject({ thread_ts, text: expect.stringContaining("there is no thread") });
    await slack.mention("UBOB", "hello", { thread_ts });
    expect((await told()).text).toContain("once the open question");
    await slack.press("UANN", "Approve", question);
    await slack.shows("For bob");
    expect(done).toEqual(["restart"]);
  });

  it("is not acknowledged while the store is down, so that Slack sends it again", async () => {
    const store = await openStore({ file: ":memory:" });
    onTestFinished(() => store.close());
    const { slack } = await start({ store });
    slack.ackWithinMs = 300;
    vi.spyOn(store, "thread").mockRejectedValueOnce(new Error("the disk has gone"));
    const mention = await slack.mention("UANN", "hello");
    slack.ackWithinMs = 3000;
    expect([mention.isAcknowledged, await mention.again()]).toEqual([false, true]);
    await slack.shows("For ann");
  });
});

describe("Socket Mode", () => {
  it("connects once Slack is up, again whenever it is cut off, and logs no token", async () => {
    const slack = await startSlack();
    await slack.server.stop();
    const lines = [];
    const logger = { ...silentLogger, warn: (...line) => lines.push(line), child: () => logger };
    const { root } = await start({ slack, logger });
    await expect.poll(() => JSON.stringify(lines)).toContain("until Socket Mode connects");
    await slack.server.start();
    const refresh = () => slack.connections[0].send('{"type":"disconnect","reason":"refresh_requested"}');
    for (const end of [slack.server.cut, refresh]) {
      await expect.poll(() => slack.connections.length).toBe(1);
      const [old] = slack.connections;
      end();
      await expect.poll(() => slack.connections.includes(old)).toBe(false);
    }
    expect((await slack.mention("UANN", "hello")).isAcknowledged).toBe(true);
    expect(await root.threadIds()).toHaveLength(1);
    expect(JSON.stringify(lines)).not.toMatch(/xoxb|xapp/);
  });

  it("follows a reload, and ends with the service", async () => {
    const slack = await startSlack();
    const withUsers = (users: object) => ({ notifiers: { channel: { ...slack.settings, expert: "probe", users } } });
    const experts = [expertWith({ model: scriptedModel(() => "Hello.") })];
    const { belay, write } = await startService({ experts, files: { "belay.yaml": withUsers({}) } });
    await expect.poll(() => slack.connections.length).toBe(1);
    const [old] = slack.connections;
    write("belay.yaml", withUsers({ UANN: "ann" }));
    await belay.reload();
    expect(slack.connections).not.toContain(old);
    await slack.mention("UANN", "hello");
    await slack.shows("For ann:\nHello.");
    await belay.close();
    expect(slack.connections).toEqual([]);
  });
});

describe("the settings", () => {
  const key = (name: string, roles: string[]) => ({ key: keyOf(name), tenant: "local", user: "ann", roles });
  it.each([
    [{ users: { UBOB: "bob" } }, 'users.UBOB names "bob", who has no entry for the tenant "local" in auth.apiKeys'],
    [{ users: { UANN: "ann" } }, "entries with different roles"],
    [{ users: { ann: "UANN" } }, "must have a Slack member id as its key"],
    [{ users: { UANN: { user: "trigger:alerts", roles: [] } } }, "kept for triggers"],
    [{ channel: "#ops" }, "must be the channel's id"],
    [{ botToken: `Bearer ${BOT_TOKEN}` }, "must be a token from Slack"],
  ])("refuse %j", async (wrong, cause) => {
    const notifiers = { channel: { ...(await startSlack()).settings, ...wrong } };
    const auth = { apiKeys: [key("one", ["lead"]), key("two", [])] };
    const { message } = await startService({ auth, notifiers }).catch((error) => error);
    expect(message).toContain(cause);
    expect(message).not.toContain(BOT_TOKEN);
  });

  it("need no scope that the manifest lacks", async () => {
    const manifest = parse(readFileSync(new URL("../../deploy/slack-manifest.yaml", import.meta.url), "utf8"));
    expect(manifest.oauth_config.scopes.bot).toEqual((await startSlack()).scopes);
  });
});

describe("belay doctor", () => {
  it.each([
    [{}, undefined, []],
    [{ botToken: "xoxb-wrong" }, undefined, ["botToken: Slack answered invalid_auth", "invalid_auth"]],
    [{ appToken: BOT_TOKEN }, undefined, ["appToken: Slack answered not_allowed_token_type"]],
    [{ channel: "C0GONE" }, undefined, ["the channel C0GONE: Slack answered channel_not_found"]],
    [{}, ["chat:write"], ["lacks app_mentions:read", "missing_scope (channels:history)"]],
    [{ users: {}, expert: "gone" }, undefined, ["lists no users", '"gone", which is not served']],
  ])("checks %j with the scopes %j, and posts nothing", async (wrong, scopes, findings) => {
    const slack = await startSlack();
    slack.scopes = scopes ?? slack.scopes;
    slack.write("UANN", "hello");
    const host = { config: { triggers: {} }, experts: { served: new Map([["sentinel", {}]]) } };
    const checks = await checkSlack("channel", { ...slack.settings, users: { UANN: "ann" }, ...wrong }, host);
    const details = checks.filter(({ status }) => status !== "ok").map(({ detail }) => detail);
    expect(details).toEqual(findings.map((finding) => expect.stringContaining(finding)));
    for (const token of [BOT_TOKEN, APP_TOKEN]) expect(JSON.stringify(checks)).not.toContain(token);
    expect([slack.posts, slack.connections]).toEqual([[], []]);
  });
});
