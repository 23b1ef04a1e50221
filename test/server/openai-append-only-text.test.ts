import type { RunEvent } from "belay";
import fc from "fast-check";
import { expect, it } from "vitest";
import { AppendOnlyText } from "../../src/server/openai/append-only-text.ts";

const WITHDRAWN = "*[The passage above was withdrawn.]*";

const event = (fields: object, branch: string) => ({ ...fields, branch }) as RunEvent;
const delta = (text: string, branch = "main") => event({ type: "text.delta", text }, branch);
const reset = (branch = "main") => event({ type: "text.reset" }, branch);
const message = (content: string, branch = "main") =>
  event({ type: "message", message: { role: "assistant", content } }, branch);

function paragraphs(events: RunEvent[], answer: string, notes: string[] = []) {
  const text = new AppendOnlyText();
  return (events.map((each) => text.add(each)).join("") + text.end(answer, notes)).split("\n\n");
}

it("hides a reset whose new text repeats the old", () => {
  const events = [delta("All is"), reset(), delta("All"), delta(" is well"), delta("."), message("All is well.")];
  expect(paragraphs(events, "All is well.")).toEqual(["All is well."]);
});

it("withdraws text that the next attempt cuts short, or does not write at all", () => {
  expect(paragraphs([delta("Yes and no"), reset(), delta("Yes"), message("Yes")], "Yes")).toEqual([
    "Yes and no",
    WITHDRAWN,
    "Yes",
  ]);
  expect(paragraphs([delta("Yes"), reset(), message(""), delta("No"), message("No")], "No")).toEqual([
    "Yes",
    WITHDRAWN,
    "No",
  ]);
});

it("does not mix the text of parallel branches, or repeat it when their messages reach the main one", () => {
  const [a, b] = ["main/1.0.a", "main/1.1.b"];
  const events = [delta("A1", a), delta("wrong", b), reset(b), delta("B", b), message("B", b), delta(" A2", a)];
  expect(paragraphs([...events, message("A1 A2", a), message("A1 A2"), message("B")], "B")).toEqual(["A1 A2", "B"]);
});

it("completes a message whose deltas a slow reader missed", () => {
  expect(paragraphs([delta("One"), message("One two")], "One two", ["A note."])).toEqual(["One two", "A note."]);
});

it("always ends with the answer, whole and in a paragraph of its own", () => {
  const attempt = fc.array(fc.constantFrom("a", "b", "ab"), { maxLength: 4 });
  const property = fc.property(fc.array(attempt, { maxLength: 4 }), attempt, (dropped, last) => {
    const answer = `${last.join("")}.`;
    const retries = dropped.flatMap((texts) => [...texts.map((text) => delta(text)), reset()]);
    const events = [...retries, ...[...last, "."].map((text) => delta(text)), message(answer)];
    const told = paragraphs(events, answer);
    expect(told.pop()).toBe(answer);
    expect(told.map((text) => text === WITHDRAWN)).toEqual(told.map((_text, index) => index % 2 === 1));
  });
  fc.assert(property, { seed: 7, numRuns: 300 });
});
