import { Graph, layout } from "@dagrejs/dagre";
import type { GraphOutline } from "../../core/expert.ts";

interface Point {
  x: number;
  y: number;
}

interface Drawing {
  width: number;
  height: number;
  /** `x` and `y` are the centre of the box. */
  boxes: (Point & { name: string; label: string; isTerminal: boolean; width: number; height: number })[];
  /** `from` and `to` are labels, and `path` is an SVG path. */
  arrows: (GraphOutline["edges"][number] & { path: string })[];
}

/** The width of one character of the labels' monospaced font. A CJK character takes two. */
const CHAR_WIDTH = 8;

/** Lays a graph out from top to bottom. */
export function drawFlowchart({ nodes, edges }: GraphOutline): Drawing {
  const graph = new Graph({ multigraph: true }).setGraph({ nodesep: 36, ranksep: 40, marginx: 12, marginy: 8 });
  const labelOf = (name: string): string => (name === nodes[0] ? "start" : name === nodes.at(-1) ? "end" : name);
  // Dagre uses ids as the keys of plain objects, where a name such as "constructor" would not be safe.
  const idOf = (name: string): string => `n${nodes.indexOf(name)}`;
  const boxes = nodes.map((name) => {
    const label = labelOf(name);
    const cells = label.length + (label.match(/[\u2e80-\ud7ff]/g)?.length ?? 0);
    return { name, label, isTerminal: label !== name, x: 0, y: 0, width: cells * CHAR_WIDTH + 32, height: 34 };
  });
  for (const box of boxes) graph.setNode(idOf(box.name), box);
  for (const { from, to, conditional } of edges) graph.setEdge(idOf(from), idOf(to), {}, `${conditional}`);
  layout(graph);
  const arrows = edges.map(({ from, to, conditional }) => {
    const { points } = graph.edge(idOf(from), idOf(to), `${conditional}`);
    return { from: labelOf(from), to: labelOf(to), conditional, path: curveThrough(points) };
  });
  const { width, height } = graph.graph();
  return { width, height, boxes, arrows };
}

/** Begins and ends on the first and last point, and rounds the corners between. */
function curveThrough(points: Point[]): string {
  const parts = points.map(({ x, y }, i) => {
    const next = points[i + 1];
    if (i === 0 || !next) return `${i === 0 ? "M" : "L"}${x},${y}`;
    return `Q${x},${y} ${(x + next.x) / 2},${(y + next.y) / 2}`;
  });
  return parts.join(" ");
}
