import type { Logger } from "../core/logger.ts";
import { isObject } from "../util/json.ts";
import { isUnsafeInteger } from "../util/long-integers.ts";
import { Failure } from "./failure.ts";

const MARK = "x-mcp-header";
const HEADER_NAME = /^[\w!#$%&'*+.^`|~-]+$/;
const TYPES: readonly unknown[] = ["string", "integer", "boolean"];

/** Over HTTP, revision 2026-07-28 repeats marked parameters in headers, and forbids the use of a tool that marks them wrongly. */
export function withValidHeaders(tools: readonly unknown[], log: Logger): unknown[] {
  return tools.filter((tool) => {
    if (!isObject(tool) || hasOnlyValidMarks(tool.inputSchema)) return true;
    log.warn({ tool: tool.name, problem: `its "${MARK}" marks are not valid` }, "[MCP] dropped a malformed tool");
    return false;
  });
}

/** Throws if a marked parameter holds an integer that the revision does not allow in a header. */
export function checkHeaderValues(schema: unknown, args: unknown): void {
  if (!isObject(schema) || !isObject(schema.properties) || !isObject(args)) return;
  for (const [name, property] of Object.entries(schema.properties)) {
    const value = args[name];
    if (isObject(property) && MARK in property && isUnsafeInteger(value)) {
      const limit = `MCP allows only integers up to ${Number.MAX_SAFE_INTEGER} there`;
      throw new Failure("refused", `wants "${name}" in a header, which cannot hold ${value}: ${limit}`);
    }
    checkHeaderValues(property, value);
  }
}

function hasOnlyValidMarks(schema: unknown): boolean {
  const names = validMarks(schema);
  const marks = JSON.stringify(schema ?? null).split(`"${MARK}":`).length - 1;
  return new Set(names).size === marks;
}

/** Gives the headers whose marks are where they are allowed: on a simple value, reached through `properties` alone. */
function validMarks(schema: unknown): string[] {
  if (!isObject(schema) || !isObject(schema.properties)) return [];
  return Object.values(schema.properties)
    .filter(isObject)
    .flatMap((property) => {
      const name = property[MARK];
      const isValid = typeof name === "string" && HEADER_NAME.test(name) && TYPES.includes(property.type);
      return isValid ? [name.toLowerCase()] : validMarks(property);
    });
}
