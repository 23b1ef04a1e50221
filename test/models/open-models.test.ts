import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { AnswerText } from "../../src/models/answer-text.ts";
import { holdsCallAsText } from "../../src/models/call-as-text.ts";
import { ask, calling, delta, finish, provider, result, says, sse, streams, user } from "./provider.ts";

const tools = [{ name: "ops__status", description: "Gives the status.", parameters: {} }];
const counted = (prompt_tokens, content = "Hi") =>
  streams(delta({ content }), finish(), { usage: { prompt_tokens, completion_tokens: 2 } });

describe("reasoning in the text", () => {
  /** What a listener is left with, and all that it was ever shown. */
  function streamed(text, cuts) {
    const parts = new AnswerText();
    const edges = [0, ...cuts.map((cut) => cut % (text.length + 1)).sort((a, b) => a - b), text.length];
    let [left, shown] = ["", ""];
    for (const [at, end] of edges.slice(1).entries()) {
      const more = parts.push(text.slice(edges[at], end), at === edges.length - 2 ? "whole" : undefined);
      left = (parts.takeReset() ? "" : left) + more;
      shown += more;
    }
    expect(parts.answer).toBe(left);
    return { left, shown };
  }
  const inAnyPieces = (text, check) =>
    fc.assert(
      fc.property(fc.array(fc.nat(), { maxLength: 60 }), (cuts) => check(streamed(text, cuts))),
      { seed: 1, numRuns: 50 },
    );

  test.each([
    ["<think>\nmusing\n</think>\n\nEmpty.", "Empty."],
    ["\n <thinking>musing `</thinking>Empty.", "Empty."],
    ["[THINK]musing[/THINK]Empty.", "Empty."],
    ["<|channel|>analysis<|message|>musing<|end|><|start|>assistant<|channel|>final<|message|>Empty.", "Empty."],
    ["<think>musing</think><think>musing</think>It is\n<think>musing</think>empty.</think>", "It is\nempty."],
    ["<think>musing without end", ""],
  ])("is never shown: %j", (text, answer) => {
    inAnyPieces(text, (seen) => void expect(seen).toEqual({ left: answer, shown: answer }));
  });

  test.each(["musing\n</think>\n\nEmpty.", "musing</think>Empty.", "a musing </think> Empty.", "</think>Empty."])(
    "is taken back at a closing tag alone: %j",
    (text) => inAnyPieces(text, ({ left }) => void expect(left).toBe("Empty.")),
  );

  test.each([
    "The log ends with `</think>`, oddly.",
    "It shows:\n```\n<think>\nx\n</think>\n```\nThat is all.",
    "Such models write <think> and </think> around it.",
    'The tag "</think>" is stray.',
    "The tag **</think>** is stray.",
    "The parser fails on the stray </think>",
    "Strip all up to </think> (inclusive).",
    "| Tag | Count |\n| </think> | 3 |",
    "The file has <reasoning>none</reasoning> in it.",
    "Stray tags:\n<think>\nand no more. 1 < 2 [T",
  ])("is not found in an answer that mentions a tag: %j", (text) => {
    inAnyPieces(text, ({ left }) => void expect(left).toBe(text));
  });

  test("is not found in a quotation from a result", async () => {
    const { model } = await provider(says("The line is: error=ab</think>cd"));
    const messages = [user("hi"), calling("a"), result("a", "error=ab</think>cd")];
    expect((await ask(model(), { messages })).message.content).toBe("The line is: error=ab</think>cd");
  });

  test("is stored apart, is not sent back, and is held back from a model that has begun with it before", async () => {
    let rest: () => void;
    const slowly = (res) => {
      res.write(sse(delta({ content: "A musing." })));
      rest = () => res.end(sse(delta({ content: "\n</think>\n\nEmpty." }), finish()));
      if (requests.length > 1) setImmediate(rest);
    };
    const { model, requests } = await provider(slowly);
    const [asked, events] = [model(), []];
    for await (const event of asked.stream({ messages: [user("hi")] })) if (events.push(event) === 1) rest();
    expect(events.map((event) => event.text ?? event.type)).toEqual(["A musing.", "reset", "Empty.", "done"]);
    const { message } = events.at(-1);
    expect(message.replay.data).toEqual({ reasoningInText: "A musing." });
    const second = await ask(asked, { messages: [user("hi"), message, user("more")] });
    expect(JSON.stringify([second.events.slice(0, -1), requests[1]])).not.toContain("musing");
  });
});

describe("a call that is written as text", () => {
  const json = '{"name": "ops__status", "arguments": {"key": "disk-7"}}';
  const tagged = `<tool_call>\n${json}\n</tool_call>`;
  const holds = (text, quoted = "") => holdsCallAsText(text, { tools, messages: [user("hi"), result("a", quoted)] });

  test.each([
    tagged,
    json,
    `Let me check.\n\`\`\`json\n[${json}]\n\`\`\`\nOne moment.`,
    '{"name": "made_up", "parameters": {}}',
    '{"arguments": {"key": "a"}, "name": "ops__status", "id": 1}',
    '{"type": "function", "function": {"name": "functions.ops__status"}}',
    "<function=ops__status><parameter=key>a</parameter></function>",
    '[TOOL_CALLS]ops__status[ARGS]{"key": "a"}',
    "<｜tool▁calls▁begin｜>function",
    '[ops__status(key="a")]',
    "I will look.\nops__status()",
    'ops__status{"key": "a"}',
    'Action: ops__status\nAction Input: {"key": "a"}',
    "<ops__status>\n<key>a</key>\n</ops__status>",
  ])("is found in %j", (text) => {
    expect(holds(text)).toBe(true);
  });

  test.each([
    "I called ops__status (twice), and all is well: nothing to do.",
    "ops__status() returned nothing.",
    'The slowest is {"tool": "ops__status", "p95": 20}.',
    'The pod is {"name": "web-1", "phase": "Running"}.',
    "Your server leaves `<tool_call>` in the text.",
    "Your server leaves <tool_call> tags in the text.",
    "The app passes <function handler at 0x7f3a> where it should call it.",
    "The mail went to=functions.example.com at noon.",
  ])("is not found in %j", (text) => {
    expect(holds(text)).toBe(false);
  });

  test("may be quoted from a result in an answer, but not in place of one", () => {
    expect([holds(`The log holds this:\n${tagged}`, tagged), holds(tagged, tagged)]).toEqual([false, true]);
  });

  test.each([
    ['I ran:\n`ops__status {"key":"disk-7"}`\nThe disk is fine.', false],
    ['I ran\n```\nops__status(key="disk-7")\n```\nand it is fine.', false],
    ['Next:\nops__status(key="disk-70")\nThat will tell us.', true],
    ['Let me look again.\nops__status(key="disk-7")', true],
    [`Once more:\n${tagged}\nThat will tell us.`, true],
  ])("is told from the report of a call that was made, in %j", (text, isBotched) => {
    const made = { ...calling(), toolCalls: [{ id: "a", name: "ops__status", arguments: { key: "disk-7" } }] };
    expect(holdsCallAsText(text, { tools, messages: [user("hi"), made, result("a")] })).toBe(isBotched);
  });

  test("makes Belay ask again, and both requests count", async () => {
    const { model, requests } = await provider(counted(100, tagged), counted(130, "All is well."));
    const reply = await ask(model(), { tools });
    expect(reply.events.map((event) => event.text ?? event.type)).toEqual([tagged, "reset", "All is well.", "done"]);
    expect([reply.usage, reply.gaps]).toEqual([{ inputTokens: 230, outputTokens: 4 }, undefined]);
    expect(requests[1].body.messages.at(-1).content).toContain("nothing was run");
  });

  test("is never run, and is a gap the second time", async () => {
    const { model, requests } = await provider(says(tagged));
    const { message, gaps } = await ask(model(), { tools });
    expect([message.toolCalls, gaps[0].kind, requests.length]).toEqual([undefined, "call_as_text", 2]);
  });
});

test.each([
  ["functions.ops__status", "ops__status"],
  ["ops__status<|channel|>commentary", "ops__status"],
  ["functions.ops__status:0", "ops__status"],
  ["prod.ops__status", "prod.ops__status"],
  ["ops__statu", "ops__statu"],
])("reads the name %s as %s", async (name, meant) => {
  const { model } = await provider(
    streams(delta({ tool_calls: [{ function: { name, arguments: '"{\\"n\\":1}"' } }] }), finish()),
  );
  expect((await ask(model(), { tools })).message.toolCalls).toMatchObject([{ name: meant, arguments: { n: 1 } }]);
});

describe("a prompt that the server cuts in silence", () => {
  const lines = (count) =>
    Array.from({ length: count }, (_, n) => `node-${n} answered its probe after ${n} ms`).join("\n");
  const gapsFor = async (tokens, request) => (await ask((await provider(counted(tokens))).model(), request)).gaps;

  test("is a gap, whether the messages or the tools were too much", async () => {
    const many = [{ ...tools[0], parameters: { properties: { key: { description: lines(400) } } } }];
    const gap = { kind: "history_cut", reason: expect.stringContaining("contextTokens") };
    expect([await gapsFor(2050, { messages: [user(lines(400))] }), await gapsFor(2050, { tools: many })]).toEqual([
      [gap],
      [gap],
    ]);
  });

  test.each([
    ["counted in full", 4000, lines(400)],
    ["mostly padding", 2050, `| a ${" ".repeat(60)}|${"-".repeat(60)}\n`.repeat(500)],
    ["given a placeholder for its usage", 10, lines(400)],
  ])("is not seen in one that is %s", async (_name, tokens, text) => {
    expect(await gapsFor(tokens, { messages: [user(text)] })).toBeUndefined();
  });
});
