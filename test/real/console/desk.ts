import { defineModel, defineTool } from "belay";
import { expertWith, startService } from "../../service.ts";
import { gate } from "./browser.ts";

export const keyOf = (user: string) => user.padEnd(32, "-");

/** Ann and Lee work for Acme, and Bob for Globex. */
export const PEOPLE = [
  { key: keyOf("ann"), tenant: "acme", user: "ann" },
  { key: keyOf("lee"), tenant: "acme", user: "lee", roles: ["sre", "operator"] },
  { key: keyOf("bob"), tenant: "globex", user: "bob" },
];

/**
 * A service whose expert does what a message's first word says. `hold` begins an answer, which `writeMore` adds to, and waits for `finish`;
 * `fail` fails. A tool's name calls that tool `on` the rest of the message, and repeats the result. `write` and `wipe`,
 * which needs approval, add to `done`. Anything else is echoed.
 */
export async function startDesk({ tools = {}, apiKeys = undefined, files = {}, experts = [] } = {}) {
  const { open: finish, opened } = gate();
  const { open: writeMore, opened: moreText } = gate();
  const done = [];
  const heard = [];
  const run = ({ on }) => `done ${done.push(on)}`;
  const definitions = { write: { run }, wipe: { run, approval: true }, ...tools };
  const model = defineModel({
    name: "desk",
    async *stream({ messages }) {
      const { role, content } = messages.at(-1);
      const [name, ...rest] = role === "user" ? content.split(" ") : [];
      if (role === "user") heard.push(content);
      if (name === "fail") throw new Error("no luck");
      if (name === "hold") {
        yield { type: "text", text: "So far, so good" };
        const text = await Promise.race([opened, moreText]);
        if (text) yield { type: "text", text };
        await opened;
        if (rest.includes("fail")) throw new Error("no luck");
      }
      const message = Object.hasOwn(definitions, name)
        ? { content: "", toolCalls: [{ id: `call_${heard.length}`, name, arguments: { on: rest.join(" ") } }] }
        : { content: role === "user" ? `Heard ${content}.` : `Result: \`${content.split("\n")[0]}\`` };
      const usage = { inputTokens: 1, outputTokens: 1 };
      yield { type: "done", message: { role: "assistant", ...message }, usage, model: "desk" };
    },
  });
  const defined = Object.entries(definitions).map(([name, rest]) =>
    defineTool({ name, description: "A tool.", ...rest }),
  );
  const service = await startService({
    files: { ...(apiKeys && { "belay.yaml": { auth: { apiKeys } } }), ...files },
    experts: [expertWith({ tools: defined, model }), ...experts],
  });
  /** Sends messages to the thread `t`, without waiting for their runs. */
  const queue = async (...messages: string[]) => {
    for (const message of messages) {
      const response = await service.open("POST", "/api/v1/experts/probe/chat", {
        message,
        threadId: "t",
        stream: true,
      });
      await response.body.cancel();
    }
  };
  return { ...service, thread: `${service.url}/#/threads/t`, queue, finish, writeMore, done, heard };
}

/** A tool that asks one question with this schema, and gives the answer back. */
export const asking = (schema) => ({
  run: async (_args, ctx) => ({ got: await ctx.interrupt("q", { text: "Well?", schema }) }),
});
