import { expect, it } from "vitest";
import { redact } from "../../src/middleware/redact.ts";
import { decodeJson, encodeJson } from "../../src/util/json-text.ts";

it("leaves a long integer whole, unless it is a secret", async () => {
  const data = decodeJson('{"id":7340032118845512193,"token":7340032118845512195,"card":6011000990139424123}');
  const result = await redact({ patterns: [/6011\d+/] }).tool({}, {}, async () => ({ text: "", data }));
  expect(encodeJson(result.data)).toBe('{"id":7340032118845512193,"token":"[redacted]","card":"[redacted]"}');
});
