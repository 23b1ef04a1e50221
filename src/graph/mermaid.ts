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
  const lasts = [...definition.nodes.keys()].filter((name) => !links.some(({ from }) => from === name));
  return [
    "flowchart TD",
    ...names.map((name) => `  ${id(name)}${shape(name)}`),
    ...links.map(({ from, to, isCertain }) => `  ${id(from)} ${isCertain ? "-->" : "-.->"} ${id(to)}`),
    ...lasts.map((name) => `  ${id(name)} --> ${id(END)}`),
  ].join("\n");
}
