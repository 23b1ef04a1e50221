import { z } from "zod";
import type { ToolContext } from "../core/tool.ts";
import { isObject, type JsonObject } from "../util/json.ts";
import { LongInteger } from "../util/json-text.ts";
import type { RemoteTool } from "./listing.ts";
import { unusable } from "./requests.ts";

/** The `resultType` that Belay gives to an older server's error -32042, which asks for pages to be opened first. */
export const PAGES_REQUIRED = "belay/pages_required";

const fieldValue = z.union([z.string(), z.number(), z.instanceof(LongInteger), z.boolean(), z.array(z.string())]);

const formRequest = z.object({
  message: z.string(),
  requestedSchema: z.object({
    properties: z.record(z.string(), z.looseObject({ default: fieldValue.optional().catch(undefined) })).default({}),
    required: z.array(z.string()).default([]),
  }),
});

/** Any other scheme could run a script or a program when the link is opened. */
const pageRequest = z.object({
  mode: z.literal("url"),
  message: z.string(),
  url: z.url({ protocol: /^https?$/ }).transform((url) => new URL(url)),
});

const elicitation = z.union([pageRequest, formRequest]);

/** Whether these are the parameters of an `elicitation/create` that Belay can put to a person. */
export function isQuestion(params: unknown): boolean {
  return elicitation.safeParse(params).success;
}

/** The parameters of each of a result's `inputRequests`, by its key. */
export function questionsOf(inputRequests: unknown): JsonObject {
  const requests = Object.entries(isObject(inputRequests) ? inputRequests : {});
  return Object.fromEntries(requests.map(([key, request]) => [key, (isObject(request) && request.params) || null]));
}

/** Pauses the run to put a server's question to a person. Gives an `ElicitResult`. */
export async function askPerson(ctx: ToolContext, key: string, tool: RemoteTool, params: unknown): Promise<JsonObject> {
  const asked = elicitation.safeParse(params).data;
  if (!asked) throw unusable(tool, "asked for a kind of input that Belay does not give");
  if ("requestedSchema" in asked) {
    const content = await fillIn(ctx, key, tool, asked);
    return content ? { action: "accept", content } : { action: "decline" };
  }
  // The host is named apart, since a URL can be written to look like another. Belay itself never fetches the page.
  const { message, url } = asked;
  const form = {
    message: `${message}\nOpen this page at ${url.host}, and answer when you have finished there: ${url.href}`,
    requestedSchema: { properties: {}, required: [] },
  };
  return { action: (await fillIn(ctx, key, tool, form)) ? "accept" : "decline" };
}

/** The person answers with the form's fields, or with `{ "decline": true }`, for which this gives nothing. */
async function fillIn(
  ctx: ToolContext,
  key: string,
  tool: RemoteTool,
  form: z.infer<typeof formRequest>,
): Promise<JsonObject | undefined> {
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
      // Without this, a refusal such as `{ "approved": false }` would pass for a filled-in form.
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
  return declined ? undefined : { ...defaults, ...fields };
}
