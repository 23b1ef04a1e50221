import { scriptedModel } from "belay/testing";
import { describe, expect, it } from "vitest";
import { gate } from "../harness.ts";
import { call, type Start, yes } from "../teams/team.ts";
import { alert, ended, group, startOnCall } from "./harness.ts";
import { buttonsOf, linksOf, OTHER_CHANNEL, shown, startSlack } from "./slack-stand-in.ts";

const users = { UANN: "ann", UBOB: "bob", ULEA: "lea", UEVE: "eve", ULOU: { user: "lou", roles: ["lead"] } };

/** A service whose trigger notifies the stand-in's channel. `others` gives further notifiers, laid over that one. */
export async function startWithSlack(
  start: Start,
  { trigger = {}, notifier = {}, others = {}, says, slack: given, ...rest } = {},
) {
  const slack = given ?? (await startSlack());
  const channel = { ...slack.settings, users, ...notifier };
  const laidOver = Object.entries(others).map(([name, settings]) => [name, { ...channel, ...settings }]);
  const team = await startOnCall(start, {
    trigger: { notify: ["channel"], ...trigger },
    notifiers: { channel, ...Object.fromEntries(laidOver) },
    ...(says && { expert: { model: scriptedModel(() => says) } }),
    ...rest,
  });
  return {
    ...team,
    slack,
    fire: (name = "DiskFull") => team.send(group(name, alert(name))),
    /** Waits until every notice so far has been sent. */
    drained: () =>
      expect.poll(async () => new Set((await team.notices()).map(({ status }) => status))).toEqual(new Set(["sent"])),
    /** Waits for the next private reply, and gives it. */
    async told() {
      await expect.poll(() => slack.ephemerals.length).toBeGreaterThan(0);
      return slack.ephemerals.shift();
    },
  };
}

/** Makes the first calls of a method fail, each in its own way. */
export function failNext(slack, method: string, ...faults: object[]) {
  slack.fault = (called: string) => (called === method ? faults.shift() : undefined);
}

/** What must hold on one process and on several. With several, each envelope goes to the next replica. */
export function describeSlack(start: Start) {
  describe("an incident in Slack", () => {
    it("is one thread, from the finding through an approval to the recovery, though replies are lost", async () => {
      const { slack, fire, send, done, drained, root } = await startWithSlack(start, {
        trigger: { prompt: call("restart") },
      });
      failNext(slack, "chat.postMessage", { losesReply: true }, undefined, { losesReply: true });
      const { threadId } = await fire();
      const question = await slack.shows("Approval needed");
      expect(await slack.press("UANN", "Approve", question)).toBe(true);
      await slack.shows("restart has run.");
      await send(group("DiskFull", ended("DiskFull")));
      await slack.shows("Resolved");
      await drained();

      const [first, ...replies] = slack.posts;
      expect(slack.posts.map(shown)).toEqual([
        expect.stringMatching(/^.*DiskFull.*\nThe run waits for a person/),
        expect.stringMatching(/^Approved by ann\nRun restart with/),
        expect.stringContaining("saw: restart ran (1)"),
        expect.stringContaining("Resolved"),
      ]);
      expect(linksOf(first)).toEqual([`https://belay.example.com/#/threads/${threadId}`]);
      expect(replies).toMatchObject(replies.map(() => ({ thread_ts: first.ts, isInChannel: true, unfurls: false })));
      expect([buttonsOf(question), done]).toEqual([[], ["restart"]]);
      expect(await root.writes()).toMatchObject([{ user: "trigger:alerts", approvedBy: ["ann"] }]);
    });

    it("obeys the rules for approvers, and tells each person privately why they are refused", async () => {
      const { slack, fire, done, told, drained } = await startWithSlack(start, {
        trigger: { prompt: call("ops__drop") },
        entry: { approverRole: "lead", approvers: 2 },
      });
      await fire();
      const question = structuredClone(await slack.shows('the role "lead". It needs 2 approvers.'));
      const refusalOf = async (user: string, label = "Approve") => {
        expect(await slack.press(user, label, question)).toBe(true);
        const reply = await told();
        expect(reply.user).toBe(user);
        return shown(reply);
      };
      expect(await refusalOf("UNOBODY")).toContain("UNOBODY, is not under notifiers.channel.users");
      expect(await refusalOf("UANN", "Deny")).toContain('only someone with the role "lead"');
      await slack.press("ULEA", "Approve", question);
      expect(buttonsOf(await slack.shows("lea approved so far"))).toHaveLength(2);
      expect(await refusalOf("ULEA")).toContain("you have already approved");
      expect(done).toEqual([]);

      await Promise.all([0, 1].map(() => slack.press("ULOU", "Approve", question)));
      await slack.shows("ops__drop has run.");
      expect(shown(await told())).toContain("has already been answered");
      expect(buttonsOf(await slack.shows("Approved by lea and lou"))).toEqual([]);
      await drained();
      expect([done, slack.posts.length]).toEqual([["drop"], 3]);
    });

    it("shows who decided in the console, and then the answer", async () => {
      const { slack, fire, reaches, bob } = await startWithSlack(start, { trigger: { prompt: call("restart") } });
      const fired = await fire();
      const question = await slack.shows("Approval needed");
      const [{ id }] = (await reaches("interrupted", fired)).interrupts;
      await bob.post(`/threads/${fired.threadId}/resume`, {
        answers: { [id]: { approved: false, reason: "not now" } },
      });
      expect((await slack.shows("restart was not run.")).thread_ts).toBe(question.thread_ts);
      expect([shown(question), buttonsOf(question)]).toEqual([expect.stringMatching(/^Denied by bob: not now\n/), []]);
    });

    it("takes a mention as a message from that user, once, even before the first message's address is stored", async () => {
      const { slack, fire, messagesOf, drained } = await startWithSlack(start);
      const held = gate();
      failNext(slack, "chat.postMessage", { afterwards: () => held.opened });
      const fired = await fire();
      const { ts: thread_ts } = await slack.shows("DiskFull");
      const mention = await slack.mention("UBOB", call("whoami"), { thread_ts });
      held.open();
      expect([mention.isAcknowledged, ...(await Promise.all([mention.again(), mention.again()]))]).toEqual([
        true,
        true,
        true,
      ]);
      expect(await slack.shows('{"user":"bob","roles":["on-call"]}')).toMatchObject({ thread_ts, isInChannel: false });
      await drained();
      expect((await messagesOf(fired)).filter(({ role }) => role === "user")).toHaveLength(2);
      expect([slack.posts.length, slack.ephemerals]).toEqual([2, []]);
    });
  });

  describe("a mention elsewhere in the channel", () => {
    it("begins one shared thread, in which others go on", async () => {
      const { slack, eve, drained } = await startWithSlack(start);
      const { ts: thread_ts } = slack.write("UEVE", "Is the site slow?");
      const mentions = await Promise.all(
        ["UANN", "UBOB"].map((user) => slack.mention(user, call("whoami"), { thread_ts })),
      );
      for (const mention of mentions) expect([mention.isAcknowledged, await mention.again()]).toEqual([true, true]);
      for (const user of ["ann", "bob"])
        expect(await slack.shows(`For ${user}:\nsaw: {"user":"${user}"`)).toMatchObject({ thread_ts });
      await drained();
      expect((await eve.get("/threads")).body.threads).toMatchObject([{ shared: true, expert: "probe" }]);
      expect([slack.posts.length, slack.ephemerals]).toEqual([2, []]);
    });
  });

  describe("a second notifier of the same app", () => {
    it("hears only of the questions for its role, and takes their buttons", async () => {
      const { slack, ann, lea, urls, drained, told, done } = await startWithSlack(start, {
        entry: { approverRole: "lead" },
        others: { leads: { channel: OTHER_CHANNEL, approvalsFor: ["lead"], users: { ULEA: "lea", UANN: "ann" } } },
      });
      await ann.chat("A private matter", { threadId: "t" });
      await ann.pause(call("ops__drop"));
      const question = await slack.shows("Approval needed");
      expect(linksOf(question)).toEqual(["https://belay.example.com/#/inbox"]);
      await slack.mention("UANN", "hello", { channel: OTHER_CHANNEL, thread_ts: question.ts });
      expect(shown(await told())).toContain("write to it in the console");
      await slack.press("ULEA", "Approve", question);
      await slack.shows("ops__drop has run.");

      await lea.resume(yes((await ann.pause(call("ops__drop"))).id));
      await expect.poll(() => slack.posts.length).toBe(4);
      await drained();
      expect(slack.posts.map(({ channel }) => channel)).toEqual(Array(4).fill(OTHER_CHANNEL));
      expect(JSON.stringify(slack.posts)).not.toMatch(/private matter|saw:/);
      expect(slack.posts.flatMap(buttonsOf)).toEqual([]);
      expect([done.length, slack.connections.length]).toEqual([2, urls.length]);
    });
  });
}
