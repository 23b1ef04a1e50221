import { randomUUID } from "node:crypto";
import { Annotation, END, MemorySaver, MessagesAnnotation, START, StateGraph } from "@langchain/langgraph";
import { SqliteSaver } from "@langchain/langgraph-checkpoint-sqlite";

export function loop({ file, limit, step, isDone }) {
  const checkpointer = file ? SqliteSaver.fromConnString(file) : new MemorySaver();
  // Belay syncs a run's first and last commit, and not each step, so this is spared them too.
  checkpointer.db?.pragma("synchronous = normal");
  const graph = new StateGraph(Annotation.Root({ count: Annotation(), ...MessagesAnnotation.spec }))
    .addNode("step", step)
    .addEdge(START, "step")
    .addConditionalEdges("step", (state) => (isDone(state) ? END : "step"), ["step", END])
    .compile({ checkpointer });
  // As in Belay, a step is stored before the next begins.
  return (input) =>
    graph.invoke(input, { configurable: { thread_id: randomUUID() }, recursionLimit: limit, durability: "sync" });
}
