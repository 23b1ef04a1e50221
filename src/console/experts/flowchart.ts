import { Graph, layout } from "@dagrejs/dagre";

interface Point {
  x: number;
  y: number;
}

/** `x` and `y` are those of its centre. */
interface Box extends Point {
  id: string;
  label: string;
  isTerminal: boolean;
  width: number;
  height: number;
}

interface Arrow {
  from: Box;
  to: Box;
  /** Whether it is chosen at run time. */
  isDotted: boolean;
  /** An SVG path. */
  path: string;
}

interface Drawing {
  width: number;
  height: number;
  boxes: Box[];
  arrows: Arrow[];
}

/** Of the monospaced font that labels are set in. */
const CHAR_WIDTH = 8;

/** Lays out the Mermaid that the service writes for a graph: boxes, and solid or dotted arrows between them. */
export function drawFlowchart(source: string): Drawing {
  const graph = new Graph({ multigraph: true }).setGraph({ nodesep: 36, ranksep: 40, marginx: 12, marginy: 8 });
  const boxes = new Map<string, Box>();
  for (const [, id = "", round, text = ""] of source.matchAll(/^\s*(\w+)(\(?)\["(.*)"\]\)?$/gm)) {
    const label = text.replace(/#(\d+);/g, (_all, code) => String.fromCodePoint(Number(code)));
    const cells = label.length + (label.match(/[\u2e80-\ud7ff]/g)?.length ?? 0);
    const box = { id, label, isTerminal: round === "(", x: 0, y: 0, width: cells * CHAR_WIDTH + 32, height: 34 };
    boxes.set(id, box);
    graph.setNode(id, box);
  }
  const links = [...source.matchAll(/^\s*(\w+) (-->|-\.->) (\w+)$/gm)].flatMap(([, v = "", line, w = ""]) => {
    const [from, to] = [boxes.get(v), boxes.get(w)];
    if (!from || !to) return [];
    graph.setEdge(v, w, {}, line);
    return [{ from, to, line }];
  });
  layout(graph);
  const arrows = links.map(({ from, to, line }) => ({
    from,
    to,
    isDotted: line !== "-->",
    path: curveThrough(graph.edge(from.id, to.id, line).points),
  }));
  const { width, height } = graph.graph();
  return { width, height, boxes: [...boxes.values()], arrows };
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
