import fc from "fast-check";
import { expect, it } from "vitest";
import { asStored } from "../../src/util/json.ts";
import { decodeJson, encodeJson, LongInteger } from "../../src/util/json-text.ts";

it("gives back the digits of any integer, beside text that looks like one", () => {
  fc.assert(
    fc.property(
      fc.bigInt(),
      fc.string({ unit: fc.constantFrom('"', "\\", "7340032118845512193", ":") }),
      (id, note) => {
        const text = `{"note":${JSON.stringify(note)},"ids":[${id}]}`;
        expect(encodeJson(decodeJson(text))).toBe(text);
        expect(decodeJson(text).note).toBe(note);
      },
    ),
    { seed: 1 },
  );
});

it("leaves every JavaScript number a number", () => {
  const numbers = [1e20, 2 ** 60, -(2 ** 53), 0.1234567890123456, 1.5e300, Number.MAX_SAFE_INTEGER];
  expect(asStored(numbers)).toEqual(numbers);
});

it("refuses what JSON.parse refuses", () => {
  expect(() => decodeJson("{7340032118845512193: 1}")).toThrow(SyntaxError);
});

it("keeps the digits, as a string, through plain JSON.stringify", () => {
  expect(JSON.stringify([new LongInteger("7340032118845512193")])).toBe('["7340032118845512193"]');
});

it.each(["7340032118845512193.0", "7340032118845512193e0", "7.340032118845512193E+18"])("reads %s exactly", (text) => {
  expect(decodeJson(text)).toEqual(new LongInteger("7340032118845512193"));
});

it.each(["07340032118845512193", "[7340032118845512193", "7340032118845512193."])("refuses %s", (text) => {
  expect(() => decodeJson(text)).toThrow(SyntaxError);
});

it("keeps a long integer under the key __proto__", () => {
  const text = '{"__proto__":7340032118845512193}';
  expect(encodeJson(decodeJson(text))).toBe(text);
});
