import { AgentFlow, defineModel, defineTool, type ModelEvent, type ModelRequest } from "belay";

/** Tells the test that this replica has come to a place, and waits for as long as the test holds it there. */
async function visit(place: string, id: unknown) {
  await (await fetch(`${process.env.WORLD}/${place}/${id}/${process.pid}`)).text();
}

/** For the message `<id>`: thinks, calls `write`, thinks again, and answers with that call's outcome. */
async function* stream({ messages }: ModelRequest): AsyncGenerator<ModelEvent> {
  const id = messages.findLast(({ role }) => role === "user")?.content;
  const last = messages.at(-1);
  const done = { type: "done", usage: { inputTokens: 1, outputTokens: 1 }, model: "probe" } as const;
  if (last?.role === "tool") {
    yield { type: "text", text: "it was " };
    await visit("answer", id);
    yield { type: "text", text: last.outcome };
    yield { ...done, message: { role: "assistant", content: `it was ${last.outcome}` } };
  } else {
    await visit("think", id);
    const toolCalls = [{ id: crypto.randomUUID(), name: "write", arguments: { id } }];
    yield { ...done, message: { role: "assistant", content: "", toolCalls } };
  }
}

export default class Probe extends AgentFlow {
  name = "probe";
  description = "Writes once for each message.";
  override model = defineModel({ name: "probe", stream });
  override tools = [
    defineTool({
      name: "write",
      description: "Changes the world.",
      schema: { type: "object", properties: { id: { type: "string" } } },
      run: ({ id }) => visit("write", id),
    }),
  ];
  prompt() {
    return "Write.";
  }
}
