import { z } from "zod";
import type { ToolContext } from "../core/tool.ts";
import { LongInteger } from "../util/json-text.ts";
import { Failure } from "./failure.ts";
import type { RemoteTool } from "./listing.ts";

const fieldValue = z.union([z.string(), z.number(), z.instanceof(LongInteger), z.boolean(), z.array(z.string())]);

/** MCP's `ElicitResult`, whose fields may also hold long integers. */
export type FormAnswer = {
  action: "accept" | "decline" | "cancel";
  content?: Record<string, z.infer<typeof fieldValue>>;
};

const formRequest = z.object({
  message: z.string(),
  requestedSchema: z.object({
    properties: z.record(z.string(), z.looseObject({ default: fieldValue.optional().catch(undefined) })).default({}),
    required: z.array(z.string()).default([]),
  }),
});

export function isForm(params: unknown): boolean {
  return formRequest.safeParse(params).success;
}

/** Puts a server's form to a person, who answers with its fields or with `{ "decline": true }`. Pauses the run. */
export async function elicit(ctx: ToolContext, key: string, tool: RemoteTool, params: unknown): Promise<FormAnswer> {
  const form = formRequest.safeParse(params).data;
  if (!form)
    throw new Failure("unusable", "asked for a kind of input that Belay does not give").toToolError(tool.server);
  const { properties, required } = form.requestedSchema;
  const defaults = Object.fromEntries(
    Object.entries(properties).flatMap(([name, field]) => (field.default === undefined ? [] : [[name, field.default]])),
  );
  const decline = Object.hasOwn(properties, "decline") ? "_decline" : "decline";
  const { approverRole: role, approvalExpiresMs: afterMs } = tool.entry;
  const answer = await ctx.interrupt(key, {
    text: `Server "${tool.server}" asks, for ${tool.remoteName}: ${form.message}`,
    schema: {
      type: "object",
      properties: { ...properties, [decline]: { type: "boolean", description: "True to give no answer." } },
      // Or else a refusal in some other shape would pass for a filled-in form.
      additionalProperties: false,
      anyOf: [
        { required: required.filter((name) => !Object.hasOwn(defaults, name)) },
        { required: [decline], properties: { [decline]: { const: true } } },
      ],
    },
    role,
    expiry: afterMs ? { afterMs, answer: { [decline]: true } } : undefined,
  });
  const { [decline]: declined, ...fields } = z.record(z.string(), fieldValue).parse(answer);
  return declined ? { action: "decline" } : { action: "accept", content: { ...defaults, ...fields } };
}
