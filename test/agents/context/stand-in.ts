import { defineTool } from "belay";
import { expect } from "vitest";
import { z } from "zod";
import { delta, fails, finish, provider, says, streams } from "../../models/provider.ts";

export const t = { threadId: "t" };

/** A message of about `bytes` that makes the stand-in call these tools, one in each step. */
export const asking = (steps = [], bytes = 0, text = "") =>
  `${text} ${"filler ".repeat(bytes / 7)}PLAN ${JSON.stringify(steps)}`;

const restartPod = {
  name: "restart_pod",
  description: "Restarts a pod.",
  schema: z.object({ pod: z.string() }),
  run: ({ pod }) => `restarted ${pod}`,
};
export const restart = defineTool(restartPod);
export const restartIfApproved = defineTool({ ...restartPod, approval: true });

export const logs = defineTool({
  name: "logs",
  description: "Reads logs.",
  schema: z.object({ bytes: z.number(), page: z.number().optional() }),
  readOnly: true,
  run: ({ bytes, page = 0 }) => `page ${page}: ${"line\n".repeat(bytes / 5)}the end`,
});

export const textOf = ({ messages }) => messages.map(({ content }) => content).join("\n");

/**
 * A provider that refuses a request of over `limit` bytes. It follows the latest plan, and gives requests for a summary
 * to `summarise`. `asked` and `summarised` are the requests that it accepted.
 */
export async function standIn({ limit = Infinity, summarise = says("They looked at logs.") } = {}) {
  const seen = { asked: [], summarised: [], refused: 0, summarise };
  const progress = { plan: "", done: 0 };
  const server = await provider((res, body) => {
    if (Buffer.byteLength(JSON.stringify(body)) > limit) {
      seen.refused++;
      return fails(400, "prompt is too long")(res);
    }
    if (body.messages[0].content.startsWith("You write the summary")) {
      seen.summarised.push(body);
      return seen.summarise(res, body);
    }
    seen.asked.push(body);
    const plan = /PLAN (.*)$/.exec(body.messages.findLast(({ role }) => role === "user").content)?.[1] ?? "[]";
    // The steps are counted here, because a summary hides them.
    progress.done = body.messages.at(-1).role === "tool" ? progress.done + 1 : 0;
    const [name, args = {}] = JSON.parse(plan)[progress.done] ?? [];
    if (!name || body.tool_choice === "none") return says("Done.")(res);
    const call = { index: 0, id: "c", function: { name, arguments: JSON.stringify(args) } };
    streams(delta({ tool_calls: [call] }), finish("tool_calls"), "[DONE]")(res);
  });
  return Object.assign(seen, { model: server.model, baseUrl: server.baseUrl });
}

export function beginsAs(later, earlier) {
  const start = ({ tools, messages }) => JSON.stringify([tools, messages.slice(0, earlier.messages.length)]);
  return start(later) === start(earlier);
}

export function expectOnePrefix(requests) {
  for (const [at, { tools, messages }] of requests.slice(0, -1).entries()) {
    expect(requests[at + 1].tools).toEqual(tools);
    expect(requests[at + 1].messages.slice(0, messages.length)).toEqual(messages);
  }
}
