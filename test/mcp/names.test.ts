import fc from "fast-check";
import { expect, it } from "vitest";
import { TOOL_NAME } from "../../src/core/tool.ts";
import { withAliases } from "../../src/mcp/names.ts";

it("gives tools legal and unique names, whatever the order of loading", () => {
  const part = fc.string({
    unit: fc.constantFrom("a", "_", "__", ".", " ", "🙂", "x".repeat(40)),
    minLength: 1,
    maxLength: 3,
  });
  const tools = fc.uniqueArray(fc.record({ server: part, remoteName: part }), {
    selector: (tool) => JSON.stringify(tool),
    maxLength: 40,
  });
  fc.assert(
    fc.property(tools, (listed) => {
      const names = withAliases(listed).map(({ name }) => name);
      expect(names.filter((name) => !TOOL_NAME.test(name))).toEqual([]);
      expect(new Set(names).size).toBe(listed.length);
      expect(withAliases(listed.toReversed()).map(({ name }) => name)).toEqual(names.toReversed());
    }),
    { seed: 1 },
  );
});
