import { describe, expect, test } from "vitest";
import { projectFolder, startService } from "../service.ts";
import { call, keyOf, peopleAt, teamOptions } from "../teams/team.ts";
import { belay, start } from "./binary.ts";

async function setUp(settings = {}) {
  const { options, done } = await teamOptions(settings);
  const { url } = await startService(options);
  const run = (user: string, ...args: string[]) =>
    belay([...args, "--url", url], { env: { BELAY_API_KEY: keyOf(user) } });
  return { ...peopleAt([url]), url, done, run };
}

test("approvers find a call in their inbox, approve it, and see what came of it", async () => {
  const { ann, lea, run, done } = await setUp({ approval: { role: "lead", approvers: 2 } });
  const { id } = await ann.pause(call("restart", { host: "db-1\u001b[2J" }));
  const { stdout } = await run("lea", "inbox");
  expect(stdout).toMatch(
    new RegExp(`^${id} .*for ann.*Run restart.*Restarts the database.*0 of 2.*belay approve ${id}`, "s"),
  );
  expect(stdout).not.toContain("\u001b");
  expect(JSON.parse((await run("lea", "inbox", "--json")).stdout)).toEqual((await lea.get("/interrupts")).body);
  expect(await run("ann", "approve", id)).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('the role "lead"'),
  });
  expect(await run("lea", "approve", id)).toMatchObject({ code: 0, stdout: expect.stringContaining("1 of 2 (lea)") });
  expect(await run("lou", "approve", id)).toMatchObject({ code: 0, stdout: expect.stringContaining("✓ restart ok") });
  expect(await run("lou", "approve", id)).toMatchObject({ code: 1, stderr: expect.stringContaining("no question") });
  expect(done).toEqual(["ann"]);
  expect((await run("audrey", "writes", "--user", "ann")).stdout).toMatch(/ok +ann +lea, lou +restart/);
  expect((await run("audrey", "writes", "--csv")).stdout).toContain('"ann","lea, lou"');
});

test("denies with a reason, searches threads, and cancels a run", async () => {
  const { ann, run } = await setUp();
  const { id } = await ann.pause(call("restart"), { shared: true });
  expect((await run("bob", "deny", id, "--reason", "not now")).stdout).toMatch(/restart denied.*not now/s);
  const question = await ann.pause(call("ask"));
  expect((await run("bob", "approve", question.id)).stderr).toContain("is not an approval");
  expect((await run("bob", "threads", "restart", "name", "--shared")).stdout).toMatch(
    /^t +\S+ +interrupted +ann +everyone/m,
  );
  expect((await run("bob", "threads", "nothing")).stdout).toBe("No threads were found.\n");
  expect((await run("bob", "cancel", "t")).stdout).toBe(`Cancelled ${question.runId}.\n`);
  expect((await run("bob", "cancel", "other")).code).toBe(1);
});

test("says that a message denies the call that waits, and lets a person hold it back", async () => {
  const { ann, run, url } = await setUp();
  const { id, runId } = await ann.pause(call("restart"));
  const chat = start(["chat", "probe", "yes", "--thread", "t", "--url", url], {
    terminal: true,
    env: { BELAY_API_KEY: keyOf("ann") },
  });
  await chat.answer("Send it all the same?", "\r");
  expect([(await chat.ended).code, (await ann.inbox()).length]).toEqual([3, 1]);
  const { stderr } = await run("ann", "chat", "probe", "yes", "--thread", "t");
  expect(stderr).toMatch(new RegExp(`denies the call of restart.*belay approve ${id}`));
  expect((await ann.get(`/runs/${runId}`)).body.toolCalls).toMatchObject([{ outcome: "denied" }]);
});

describe("from one person to a team", () => {
  test("the first key says what becomes of the earlier threads", async () => {
    const { dir } = projectFolder();
    expect((await belay(["key", "--tenant", "acme"], { cwd: dir })).stdout).toMatch(/will not see them.\nTo keep them/);
    expect((await belay(["key", "--user", "ann", "--roles", "admin"], { cwd: dir })).stdout).toContain(
      "This key can read them",
    );
  });

  test.each([
    "auth:\n  apiKeys:\n    - { key: the-first-key-of-all, tenant: a, user: a }\n",
    "auth:\r\n    apiKeys:\r\n    - key: the-first-key-of-all\r\n      tenant: a\r\n      user: a\r\n",
    "auth:\n   oidc: { issuer: 'http://127.0.0.1:9', audience: belay }\n",
    "auth:\n  apiKeys:\n",
  ])("a further key's lines can be pasted as printed: %j", async (before) => {
    const { dir } = projectFolder({ "belay.yaml": before });
    const { stdout } = await belay(["key", "--user", "bob", "--roles", "lead", "--dir", dir]);
    const [, key, lines] = /(belay_\S+).*the service:\n\n(.*?\n)\n/s.exec(stdout);
    const { as } = await startService({ files: { "belay.yaml": before + lines } });
    expect((await as(key).get("/me")).body).toEqual({ tenant: "local", user: "bob", roles: ["lead"] });
    expect(stdout).not.toContain("from before authentication");
  });

  test.each([
    [{}, {}, 'has nobody with its approverRole "lead".*localRoles: \\[lead\\]'],
    [
      { auth: { apiKeys: [{ key: keyOf("lea"), tenant: "a", user: "lea", roles: ["lead"] }] } },
      { selfApproval: false },
      "besides the asker",
    ],
    [{ localRoles: ["lead"] }, { approvers: 2 }, "needs a second person"],
    [
      { auth: { apiKeys: [{ key: keyOf("lea"), tenant: "a", user: "lea", roles: ["lead"] }] } },
      { approvers: 2 },
      "only 1 user with",
    ],
  ])("doctor warns of an approval that nobody can give: %j", async (settings, entry, warning) => {
    const ops = { builtin: "kpi", approverRole: "lead", ...entry };
    const { dir } = projectFolder({ "belay.yaml": settings, "mcp-config/ops.json": { mcpServers: { ops } } });
    expect((await belay(["doctor", "--no-model"], { cwd: dir })).stdout).toMatch(
      new RegExp(`! server ops: .*${warning}`, "s"),
    );
  });
});
