import { loadProject } from "../config/project.ts";
import { BelayError } from "../core/errors.ts";
import type { Interrupt } from "../core/events.ts";
import { silentLogger } from "../core/logger.ts";
import type { ServerSnapshot } from "../core/server.ts";
import type { Tool } from "../core/tool.ts";
import { createPool } from "../host/host.ts";
import type { McpPool } from "../mcp/pool.ts";
import { snapshotOf } from "../mcp/snapshot.ts";
import { argumentsFor, parametersOf } from "../models/offline/commands.ts";
import { type JsonObject, parseObject } from "../util/json.ts";
import { closest } from "../util/suggest.ts";
import { quoted } from "../util/text.ts";
import { boundTools, callTool, type ServerTool } from "./call-tool.ts";
import { outcomeLine } from "./chat/run-printer.ts";
import { connectTo, type InspectFlags, identityOf, scratchStore } from "./inspect.ts";
import { exit, held, INTERRUPTED } from "./lifetime.ts";
import { Dismissed, isInteractive } from "./prompt.ts";
import { answerTo, kindOf, showQuestion } from "./questions.ts";
import { aside, oneLine, out, type Part, printErrors } from "./terminal.ts";

const STATE_STYLE = { connected: "green", down: "red", connecting: "yellow", idle: "yellow", disabled: "dim" } as const;

/** `belay mcp list`. */
export async function listServers(flags: InspectFlags): Promise<void> {
  const pool = await openPool(flags);
  const servers = await Promise.all(pool.names.map((name) => snapshotFor(pool, name, flags)));
  if (flags.json) out.json({ servers });
  else if (servers.length === 0) out.line("No MCP server is configured. Add one to a file in mcp-config/.");
  else {
    out.table([
      ["SERVER", "STATE", "TRANSPORT", "TOOLS", "ABOUT"].map((title) => ["dim", title]),
      ...servers.map(({ name, state, transport, tools, reason, description }): Part[] => [
        name,
        [STATE_STYLE[state], state],
        transport,
        state === "connected" ? `${tools.length}` : "-",
        reason ?? description ?? "",
      ]),
    ]);
  }
}

/** `belay mcp tools`. */
export async function listTools(
  server: string | undefined,
  name: string | undefined,
  flags: InspectFlags,
): Promise<void> {
  const pool = await openPool(flags);
  const listOrSayWhy = (each: string): Promise<ServerTool[]> =>
    toolsOf(pool, each, flags).catch((error: Error) => {
      aside.line(["yellow", error.message]);
      return [];
    });
  const all =
    server === undefined
      ? (await Promise.all(pool.names.map(listOrSayWhy))).flat()
      : await toolsOf(pool, server, flags);
  const one = name === undefined ? undefined : toolNamed(name, all);
  if (flags.json) {
    const tools = (one ? [one] : all).map(
      ({ server, name, remoteName, description, readOnly, approval, parameters }) => ({
        server,
        name,
        remoteName,
        description,
        readOnly,
        needsApproval: approval !== undefined,
        parameters,
      }),
    );
    out.json({ tools });
  } else if (one) describeTool(one);
  else {
    out.table([
      ["SERVER", "TOOL", "ACCESS", "DESCRIPTION"].map((title) => ["dim", title]),
      ...all.map((tool) => [tool.server, tool.remoteName, accessOf(tool), oneLine(tool.description, 70)]),
    ]);
  }
}

/** `belay mcp call`. */
export async function call(
  server: string,
  name: string,
  words: string[],
  flags: InspectFlags & { yes?: boolean; context?: JsonObject },
): Promise<void> {
  const pool = await openPool(flags);
  const tool = toolNamed(name, await toolsOf(pool, server, flags));
  const caller = identityOf(flags);
  const answer = async (question: Interrupt): Promise<unknown> => {
    if (question.role && !caller.roles.includes(question.role)) {
      throw new BelayError("forbidden", `only someone with the role "${question.role}" may answer for this call`);
    }
    if (question.toolCall && flags.yes) return { approved: true };
    if (isInteractive()) return answerTo(question);
    showQuestion(question);
    const way = question.toolCall ? "the call was not sent: approve it with --yes, or" : "answer the server's question";
    throw new BelayError("invalid_request", `${way} at a terminal`);
  };
  const request = { tool, args: argumentsIn(words, tool), caller, context: flags.context, answer };
  const result = await callTool(request).catch((error: unknown) =>
    error instanceof Dismissed ? exit(INTERRUPTED) : Promise.reject(error),
  );
  const isOk = result.outcome === "ok";
  if (flags.json) out.json(result);
  else {
    aside.line(...outcomeLine(result));
    const text = result.cause ?? result.text;
    const json = parseObject(text);
    if (isOk && json && out.isTerminal) out.json(json);
    else (isOk ? out : aside).line(text);
  }
  if (!isOk) process.exitCode = 1;
}

/** The project's connections, none of them open yet. No expert is loaded. */
async function openPool({ dir }: InspectFlags): Promise<McpPool> {
  const project = await loadProject({ dir, env: process.env });
  printErrors(project.problems);
  const store = await scratchStore(project);
  return held(Promise.resolve(createPool(project, { store, logger: silentLogger })), (pool) => pool.close());
}

async function snapshotFor(pool: McpPool, name: string, flags: InspectFlags): Promise<ServerSnapshot> {
  const entry = pool.entry(name);
  if (!entry) throw new BelayError("not_found", `there is no MCP server "${name}"; there are ${quoted(pool.names)}`);
  const limits = [
    entry.tenants && `--tenant ${entry.tenants.join("|")}`,
    entry.roles && `--roles ${entry.roles.join("|")}`,
  ];
  const closed = {
    ...snapshotOf(name, entry, undefined, identityOf(flags).tenant),
    reason: `needs ${limits.filter(Boolean).join(" and ")}`,
  };
  return (await connectTo(pool, name, identityOf(flags))) ?? closed;
}

async function toolsOf(pool: McpPool, server: string, flags: InspectFlags): Promise<ServerTool[]> {
  const { state, reason = "" } = await snapshotFor(pool, server, flags);
  if (state === "connected") return boundTools(pool, server, identityOf(flags));
  const subject = `server "${server}"`;
  throw new BelayError("invalid_config", reason.includes(subject) ? reason : `${subject} ${reason}`);
}

function toolNamed(name: string, tools: ServerTool[]): ServerTool {
  const tool = tools.find(({ remoteName }) => remoteName === name) ?? tools.find((each) => each.name === name);
  if (tool) return tool;
  const names = tools.map(({ remoteName }) => remoteName);
  const likely = closest(name, names);
  const hint = likely ? `did you mean "${likely}"?` : `it has ${oneLine(quoted(names), 500)}`;
  throw new BelayError("not_found", `the server has no tool "${name}"; ${hint}`);
}

function accessOf({ readOnly, approval }: Tool): Part {
  const access = readOnly ? "reads" : "writes";
  return [readOnly ? "green" : "yellow", approval ? `${access}, asks first` : access];
}

function describeTool(tool: ServerTool): void {
  out.line(["bold", oneLine(tool.remoteName)], " (", accessOf(tool), `)\n${tool.description}\n`);
  const { properties, required } = parametersOf(tool);
  if (properties.size === 0) out.line("It takes no arguments.");
  out.table(
    Array.from(properties, ([name, schema]): Part[] => [
      name,
      kindOf(schema),
      required.includes(name) ? "required" : ["dim", "optional"],
      String(schema.description ?? ""),
    ]),
  );
}

function argumentsIn(words: string[], tool: Tool): JsonObject {
  const [first = ""] = words;
  const json = words.length === 1 && first.trimStart().startsWith("{") && parseObject(first);
  if (json) return json;
  const pairs = words.map((word): [string, string] => {
    const [, key, value = ""] = /^([^={]+)=(.*)$/s.exec(word) ?? [];
    if (key) return [key, value];
    throw new BelayError("invalid_request", `cannot read "${word}": write key=value pairs, or one JSON object`);
  });
  return argumentsFor(tool, pairs);
}
