import { isObject } from "../core/json.ts";
import type { Logger } from "../core/logger.ts";

const MARK = "x-mcp-header";
const HEADER_NAME = /^[\w!#$%&'*+.^`|~-]+$/;
const TYPES: readonly unknown[] = ["string", "integer", "boolean"];

/** Over HTTP, revision 2026-07-28 repeats marked parameters in headers, and forbids the use of a tool that marks them wrongly. */
export function withSoundHeaders(tools: readonly unknown[], log: Logger): unknown[] {
  return tools.filter((tool) => {
    if (!isObject(tool) || isSound(tool.inputSchema)) return true;
    log.warn({ tool: tool.name, problem: `its "${MARK}" marks are not valid` }, "[MCP] dropped a malformed tool");
    return false;
  });
}

function isSound(schema: unknown): boolean {
  const names = soundMarks(schema);
  const marks = JSON.stringify(schema ?? null).split(`"${MARK}":`).length - 1;
  return new Set(names).size === marks;
}

/** The headers that are named in the one place allowed: on a simple value, reached through `properties` alone. */
function soundMarks(schema: unknown): string[] {
  if (!isObject(schema) || !isObject(schema.properties)) return [];
  return Object.values(schema.properties)
    .filter(isObject)
    .flatMap((property) => {
      const name = property[MARK];
      const sound = typeof name === "string" && HEADER_NAME.test(name) && TYPES.includes(property.type);
      return sound ? [name.toLowerCase()] : soundMarks(property);
    });
}
