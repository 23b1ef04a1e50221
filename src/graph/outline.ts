import { END, START } from "../core/control.ts";
import type { GraphOutline } from "../core/expert.ts";
import type { Definition } from "./definition.ts";

export function outlineOf(definition: Definition): GraphOutline {
  const links = definition.links();
  // A node that no edge leaves ends the run, unless it goes to one of its `ends` with a Command.
  const endings = [...definition.nodes]
    .filter(
      ([name, { ends }]) => !ends.includes(END) && links.filter(({ from }) => from === name).length === ends.length,
    )
    .map(([from, { ends }]) => ({ from, to: END, isCertain: ends.length === 0 }));
  return {
    nodes: [START, ...definition.nodes.keys(), END],
    edges: [...links, ...endings].map(({ from, to, isCertain }) => ({ from, to, conditional: !isCertain })),
  };
}

/** A Mermaid flowchart, in which conditional edges are dotted. */
export function toMermaid({ nodes, edges }: GraphOutline): string {
  const id = (name: string): string => `n${nodes.indexOf(name)}`;
  const label = (name: string): string => name.replace(/[^\p{L}\p{N} _.-]/gu, (char) => `#${char.codePointAt(0)};`);
  const shape = (name: string): string =>
    name === START ? '(["start"])' : name === END ? '(["end"])' : `["${label(name)}"]`;
  return [
    "flowchart TD",
    ...nodes.map((name) => `  ${id(name)}${shape(name)}`),
    ...edges.map(({ from, to, conditional }) => `  ${id(from)} ${conditional ? "-.->" : "-->"} ${id(to)}`),
  ].join("\n");
}
