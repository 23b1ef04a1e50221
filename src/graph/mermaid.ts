import { END, START } from "../core/control.ts";
import type { Definition } from "./definition.ts";

/** A Mermaid flowchart. Dotted edges are chosen at run time. */
export function toMermaid(definition: Definition): string {
  const names = [START, ...definition.nodes.keys(), END];
  const id = (name: string): string => `n${names.indexOf(name)}`;
  const label = (name: string): string => name.replace(/[^\p{L}\p{N} _.-]/gu, (char) => `#${char.codePointAt(0)};`);
  const shape = (name: string): string =>
    name === START ? '(["start"])' : name === END ? '(["end"])' : `["${label(name)}"]`;
  const links = definition.links();
  // A node that no edge leaves ends the run, unless it goes to one of its `ends` with a Command.
  const lasts = [...definition.nodes]
    .filter(
      ([name, { ends }]) => !ends.includes(END) && links.filter(({ from }) => from === name).length === ends.length,
    )
    .map(([from, { ends }]) => ({ from, to: END, isCertain: ends.length === 0 }));
  return [
    "flowchart TD",
    ...names.map((name) => `  ${id(name)}${shape(name)}`),
    ...[...links, ...lasts].map(({ from, to, isCertain }) => `  ${id(from)} ${isCertain ? "-->" : "-.->"} ${id(to)}`),
  ].join("\n");
}
