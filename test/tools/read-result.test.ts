import { defineTool } from "belay";
import { scriptedModel } from "belay/testing";
import { expect, it } from "vitest";
import { runJq } from "../../src/tools/jq.ts";
import { calls, loop, say } from "../harness.ts";

/** Stores `text` as a result, and gives what `read_result` says for each of `reads`. */
async function read(text, ...reads) {
  const dump = defineTool({ name: "dump", description: "", readOnly: true, run: () => text });
  const model = scriptedModel([
    calls("dump"),
    ({ messages }) => calls(...reads.map((each) => ["read_result", { id: messages.at(-1).toolCallId, ...each }])),
    "ok",
  ]);
  await loop(model, dump).invoke(say("go"));
  return model.requests[2].messages.slice(-reads.length).map(({ content }) => content);
}

const whole = (filter) => ({ filter, offset: 0, length: 100 });
const { signal } = new AbortController();

it("queries megabytes of JSON, and pages a long output", async () => {
  const pods = Array.from({ length: 50_000 }, (_, n) => ({ name: `pod-${n}`, phase: n === 49_998 ? "Failed" : "Up" }));
  const names = pods.map(({ name }) => name).join("\n");
  expect(
    await read(
      JSON.stringify({ pods }),
      { jq: '.pods[] | select(.phase == "Failed") # the broken one' },
      { jq: ".pods[].name", offset: 16_000 },
    ),
  ).toEqual([
    '{"name":"pod-49998","phase":"Failed"}',
    `${names.slice(16_000, 32_000)}\n[Go on at offset 32000 of ${names.length} characters.]`,
  ]);
});

it("gives jq the lines of a text that is not one JSON value, and keeps long integers whole", async () => {
  const text = 'Two found:\r\n{"id":7340032118845512193}\n{"id":\n42\n';
  expect(await read(text, { jq: "." }, { jq: "empty" })).toEqual([
    '["Two found:",{"id":7340032118845512193},"{\\"id\\":","42"]',
    "The filter gave no output.",
  ]);
});

it("reports a bad filter, also one that fails after some output", async () => {
  expect(await read("[1]", { jq: "nope" }, { jq: "1, .a" }, { jq: ".", search: "1" })).toEqual([
    expect.stringMatching(/nope\/0 is not defined$/),
    expect.stringMatching(/jq: error: Cannot index array with string "a"$/),
    expect.stringContaining("either search or jq"),
  ]);
});

it("never gives half of a character", async () => {
  const found = await read(`${"😀".repeat(200)}-x-${"😀".repeat(200)}`, { search: "x" }, { offset: 1 });
  expect(found.map((text) => text.isWellFormed())).toEqual([true, true]);
});

it("stops a filter at the limits of time, memory and input, and then runs the next", async () => {
  await expect(runJq("1", whole("until(false; .)"), signal, 200)).rejects.toThrow("stopped after 0.2 s");
  await expect(runJq("1", whole('"x" * 1e9'), signal)).rejects.toThrow("out of memory");
  await expect(runJq("1".repeat(17 << 20), whole("."), signal)).rejects.toThrow("up to 16 MB");
  expect(await runJq("1", whole(". + 1"), signal)).toEqual({ part: "2", total: 1 });
});

it("stops a filter when its call is cancelled", async () => {
  const cancel = new AbortController();
  const running = runJq("1", whole("until(false; .)"), cancel.signal, 3_600_000);
  setImmediate(() => cancel.abort(new Error("cancelled")));
  await expect(running).rejects.toThrow("cancelled");
});

it("shows a filter nothing of the process's environment", async () => {
  expect(process.env.VITEST).toBeDefined();
  expect(await runJq("1", whole("$ENV.VITEST"), signal)).toEqual({ part: "null", total: 4 });
});
