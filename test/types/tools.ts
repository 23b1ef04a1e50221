import { createTools, defineTool, functionTool, type Gap, type GapKind, hooks, type Reply } from "belay";
import { expectTypeOf } from "vitest";
import { z } from "zod";

const schema = z.object({ index: z.string(), replicas: z.number().default(1) });
const about = { name: "scale", description: "Scales an index." };

defineTool({
  ...about,
  schema,
  approval: ({ index }) => index.startsWith("prod"),
  run: (args) => expectTypeOf(args).toEqualTypeOf<{ index: string; replicas: number }>(),
});
defineTool({
  ...about,
  schema: { type: "object" },
  run: (args) => expectTypeOf(args).toEqualTypeOf<Record<string, unknown>>(),
});
functionTool(({ index }: { index: string }) => index, { ...about, schema });
createTools({
  scale: { description: "", schema, run: ({ replicas }) => expectTypeOf(replicas).toEqualTypeOf<number>() },
  ping: { description: "", run: (args) => expectTypeOf(args).toEqualTypeOf<Record<string, unknown>>() },
});
hooks({ afterMcp: (result) => ({ ...result, text: result.text.trim() }), onRunStart: () => {} });

// A gap had no `kind` in 0.1.0.
const gap: Gap = { server: "logs", reason: "2 shards are silent" };
defineTool({ ...about, schema, run: (_args, ctx) => ctx.reportGap(gap) });
expectTypeOf<Reply["gaps"]>().toExtend<Gap[]>();
expectTypeOf<Reply["gaps"][number]["kind"]>().toEqualTypeOf<GapKind>();

// @ts-expect-error: no such argument
defineTool({ ...about, schema, run: ({ indx }) => indx });
// @ts-expect-error: the function wants another type than the schema gives
defineTool({ ...about, schema, run: (args: { index: number }) => args });
// @ts-expect-error: the function wants another type than the schema gives
functionTool((args: { index: number }) => args, { ...about, schema });
// @ts-expect-error: a number has no such method
createTools({ scale: { description: "", schema, run: ({ replicas }) => replicas.trim() } });
// @ts-expect-error: no such hook
hooks({ beforeModle: () => {} });
