import fc from "fast-check";
import { expect, test, vi } from "vitest";
import { chat } from "../../src/models/chat.ts";
import { EncodedThread } from "../../src/models/encoded-thread.ts";
import { RequestWriter } from "../../src/models/request-writer.ts";
import { responses } from "../../src/models/responses.ts";
import { assistant, calling, result, user } from "./provider.ts";

const text = fc.constantFrom("", "ok", "é😀", "long ".repeat(120));
const id = fc.constantFrom("a", "b", "a#1", "a#2");
const images = fc.constantFrom(undefined, [{ mimeType: "image/png", base64: "UE5H" }]);
const loose = fc.oneof(
  text.map(user),
  text.map(assistant),
  text.map((content) => ({ role: "system", content })),
  fc.array(id, { minLength: 1, maxLength: 3 }).map((ids) => calling(...ids)),
  fc.tuple(id, text, images).map(([callId, content, images]) => ({ ...result(callId, content), images })),
);
const message = fc.oneof({ arbitrary: loose.map(Object.freeze), weight: 9 }, loose);
const edit = fc.record({
  back: fc.oneof(fc.constant(0), fc.nat(8)),
  remove: fc.nat(8),
  add: fc.array(message, { maxLength: 5 }),
  system: fc.constantFrom(undefined, "Be brief."),
  maxBytes: fc.constantFrom(Infinity, 400, 2000),
});

test("a request is the same whatever was written before it", () => {
  const targets = fc.record({
    protocol: fc.constantFrom(chat, responses),
    quirks: fc.constantFrom(new Set(), new Set(["noUserAfterTool"])),
  });
  const property = fc.property(targets, fc.array(edit, { minLength: 2, maxLength: 10 }), (chosen, edits) => {
    const target = { ...chosen, model: "m", provider: "p", formatsWithTools: true, settings: { vision: true } };
    const writer = new RequestWriter(target);
    // One array, changed in place, as a direct caller may.
    const messages = [Object.freeze(user("first"))];
    const pairs = edits.map(({ back, remove, add, system, maxBytes }) => {
      messages.splice(Math.max(0, messages.length - back), remove, ...add);
      for (const each of messages) if (!Object.isFrozen(each)) each.content += "!";
      return [writer, new RequestWriter(target)].map((each) => each.write({ system, messages }, maxBytes));
    });
    // Compared last, since a request may be sent again after later ones were written.
    const read = (written) => ({ ...written, json: JSON.parse(written.json.toString()) });
    for (const [kept, fresh] of pairs) expect(read(kept)).toEqual(read(fresh));
  });
  fc.assert(property, { seed: 11, numRuns: 400 });
});

test("encodes only the last step and what follows it, however long the thread is", () => {
  const encode = vi.fn(({ lead }) => ({ json: `,"${lead.content}"`, bytes: 1 }));
  const thread = new EncodedThread(encode);
  const messages = Array.from({ length: 500 }, (_, at) => Object.freeze(user(`q${at}`)));
  thread.update(messages);
  encode.mockClear();
  const pieces = thread.piecesOf(thread.update([...messages, assistant("new")]));
  expect(encode.mock.calls.map(([step]) => step.lead.content)).toEqual(["q499", "new"]);
  expect(pieces.map(String)).toEqual([`${messages.map(({ content }) => `,"${content}"`).join("")},"new"`]);
});
