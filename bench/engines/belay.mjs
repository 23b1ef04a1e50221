import { pathToFileURL } from "node:url";

const { END, list, openStore, START, StateGraph, value } = await import(
  pathToFileURL(`${process.env.BELAY_ROOT}/dist/index.js`)
);

export async function loop({ file, limit, step, isDone }) {
  const graph = new StateGraph({ count: value(0), messages: list() })
    .addNode("step", step)
    .addEdge(START, "step")
    .addConditionalEdges("step", (state) => (isDone(state) ? END : "step"), ["step", END])
    .compile({ store: file && (await openStore({ file })), stepLimit: limit });
  return async (input) => (await graph.invoke(input)).state;
}
