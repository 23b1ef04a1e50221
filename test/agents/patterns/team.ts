import { defineTool } from "belay";
import { scriptedModel } from "belay/testing";
import { expertWith, projectFolder, startService } from "../../service.ts";

export const calls = (name, args = {}) => ({ calls: [{ name, arguments: args }] });

export const toolNames = ({ tools = [] }) => tools.map(({ name }) => name);

export const ping = defineTool({ name: "ping", description: "", readOnly: true, run: () => "pong" });

/** A write that needs approval, and counts its runs. */
export function restartTool() {
  const tool = defineTool({ name: "restart", description: "", approval: true, run: () => `restart ${++tool.runs}` });
  return Object.assign(tool, { runs: 0 });
}

/** An expert named `lead` that extends a pattern. */
export function leadOf(Pattern, pattern, script, fields = {}) {
  const model = scriptedModel(script);
  class Lead extends Pattern {
    name = "lead";
    description = "Leads.";
    constructor(settings) {
      super(settings ?? {});
      Object.assign(this, { pattern, model }, fields);
    }
    prompt() {
      return "You lead.";
    }
  }
  return Object.assign(Lead, { model });
}

export function member(name, script, fields = {}) {
  const model = scriptedModel(script);
  return Object.assign(expertWith({ name, description: `Knows ${name}.`, model, ...fields }), { model });
}

/** Chats with `lead` on one thread of a service that can be started anew on the same database. */
export async function serveTeam(experts, options = {}) {
  const { dir } = projectFolder();
  let service = await startService({ dir, experts, ...options });
  return {
    chat: (message, rest) => service.belay.chat("lead", message, { threadId: "t", ...rest }),
    approve: ({ interrupts: [{ id }] }) => service.belay.resume("t", { [id]: { approved: true } }),
    replyOf: async ({ runId }) => (await service.get(`/runs/${runId}`)).body,
    stream: (message) => service.belay.stream("lead", message),
    texts: async () =>
      Object.values((await service.get("/threads/t/messages")).body)
        .find(Array.isArray)
        .map(({ content }) => content)
        .filter(Boolean),
    async restart(changed = experts) {
      await service.belay.close();
      service = await startService({ dir, experts: changed, ...options });
    },
  };
}
