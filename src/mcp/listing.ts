import picomatch from "picomatch";
import { z } from "zod";
import type { Logger } from "../core/logger.ts";
import type { Approval } from "../core/tool.ts";
import { newId } from "../util/ids.ts";
import { fingerprint, isObject } from "../util/json.ts";
import { describeIssues, type JsonSchema } from "../util/schema.ts";
import { abridge } from "../util/text.ts";
import { withoutParameters } from "./inject.ts";
import { plainAlias, withAliases } from "./names.ts";
import { RESOURCE_READER } from "./resources.ts";
import type { ServerEntry } from "./settings.ts";

const UNMARKED = "This tool does not say whether it changes anything.";

/** Instructions are sent with every request, so one server must not be able to fill the model's window. */
const MAX_INSTRUCTIONS = 8000;

const optionalText = z.string().optional().catch(undefined);
const hint = z.boolean().optional().catch(undefined);

/** Only a tool that cannot be called is malformed. A flaw in any other field drops only that field. */
const listedTool = z.object({
  name: z.string().min(1),
  title: optionalText,
  description: optionalText,
  inputSchema: z.looseObject({ type: z.union([z.literal("object"), z.array(z.string())]).optional() }).nullish(),
  annotations: z.object({ readOnlyHint: hint, destructiveHint: hint }).catch({}),
  execution: z.object({ taskSupport: optionalText }).optional().catch(undefined),
});

/** What a server offers besides its tools. */
export interface ServerFeatures {
  instructions?: string | undefined;
  hasResources?: boolean;
}

/** A server's tool, with what the server's entry says about it. */
export interface RemoteTool {
  server: string;
  entry: ServerEntry;
  /** The name that the model sees. */
  name: string;
  /** The name that the server gave it. */
  remoteName: string;
  description: string;
  inputSchema: JsonSchema;
  readOnly: boolean;
  safe: boolean;
  timeoutMs: number | undefined;
  approval: Approval | undefined;
  /** The entry's rules for approvals, which also hold where something else demands one. */
  defaultApproval: Approval;
  /** Whether it needs approval only because it does not say whether it changes anything. */
  asksByDefault: boolean;
  /** Whether the server runs it only as a task. */
  runsAsTask: boolean;
  /** Whether it is Belay's own tool for reading the server's resources. */
  readsResources: boolean;
  /** What the server says about using its tools. */
  instructions: string | undefined;
}

interface Source {
  server: string;
  entry: ServerEntry;
  log: Logger;
}

/** The tools of one listing of one server. */
export class ToolListing {
  readonly id = newId("toolkit");
  /** Two listings have the same digest if their tools are the same. */
  readonly digest: string;
  readonly tools: readonly RemoteTool[];

  /** If nothing has changed since `previous`, its tools are kept, and its warnings are not repeated. */
  constructor(source: Source, listing: readonly unknown[], features: ServerFeatures, previous?: ToolListing) {
    this.digest = fingerprint([source.server, source.entry, listing, features]);
    this.tools = previous?.digest === this.digest ? previous.tools : toolsOf(source, listing, features);
  }

  /** The tools for an expert whose `contextProvider` gives these keys. */
  toolsGiven(provided: readonly string[]): readonly RemoteTool[] {
    if (provided.length === 0) return this.tools;
    const injected = this.tools.flatMap(({ inputSchema }) => withoutParameters(inputSchema, provided).found);
    return this.tools.filter(({ entry, readsResources }) => !readsResources || allowsResources(entry, injected));
  }
}

function toolsOf(source: Source, listing: readonly unknown[], features: ServerFeatures): RemoteTool[] {
  const { server, entry, log } = source;
  const listed = new Map<string, z.infer<typeof listedTool>>();
  for (const item of listing) {
    const { data, error } = listedTool.safeParse(item);
    if (data) listed.set(data.name, listed.get(data.name) ?? data);
    else {
      const tool = abridge(String(isObject(item) ? JSON.stringify(item.name) : item), 100);
      log.warn({ tool, problem: describeIssues(error.issues) }, "[MCP] dropped a malformed tool");
    }
  }

  if (
    features.hasResources &&
    !listed.has(RESOURCE_READER.name) &&
    allowsResources(entry, Object.keys(entry.inject ?? {}))
  )
    listed.set(RESOURCE_READER.name, RESOURCE_READER);

  const { include, exclude = [], overrides = {} } = entry.tools ?? {};
  const asked = Array.isArray(entry.approval) ? entry.approval : [];
  const patterns = [...(include ?? []), ...exclude, ...Object.keys(overrides), ...asked];
  const unused = patterns.filter((pattern) => ![...listed.keys()].some((name) => matches([pattern], server, name)));
  if (unused.length > 0) log.warn({ patterns: unused }, "[MCP] these patterns match none of the server's tools");

  const instructions = abridge(features.instructions?.trim() ?? "", MAX_INSTRUCTIONS) || undefined;
  const hasTypo = asked.some((pattern) => unused.includes(pattern));
  const offered = [...listed.values()]
    .filter(({ name }) => (!include || matches(include, server, name)) && !matches(exclude, server, name))
    .map((tool) => ({ ...describe(source, tool, hasTypo), instructions }));
  const injected = Object.keys(entry.inject ?? {});
  const lacking = offered.filter(
    (tool) => withoutParameters(tool.inputSchema, injected).found.length < injected.length,
  );
  if (lacking.length > 0) {
    const consequence = entry.injectRequired ? "are withheld" : "are called without it";
    log.warn(
      { tools: lacking.map((tool) => tool.remoteName), inject: injected },
      `[MCP] these tools lack an injected parameter, and ${consequence}`,
    );
  }
  return withAliases(entry.injectRequired ? offered.filter((tool) => !lacking.includes(tool)) : offered);
}

/** `hasTypo` means that a pattern under `approval` matches no tool. Destructive tools then need approval as well. */
function describe(
  { server, entry }: Source,
  tool: z.infer<typeof listedTool>,
  hasTypo: boolean,
): Omit<RemoteTool, "name" | "instructions"> {
  const { name, annotations } = tool;
  // An override for a tool's exact name wins over one for a pattern.
  const { overrides = {} } = entry.tools ?? {};
  const byPattern = Object.entries(overrides).filter(([pattern]) => matches([pattern], server, name));
  const override: (typeof overrides)[string] = Object.assign(
    {},
    ...byPattern.map(([, values]) => values),
    overrides[name],
  );
  const readOnly = override.readOnly ?? annotations.readOnlyHint ?? false;

  const { approval: policy = "destructive", approverRole: role, approvalExpiresMs: expiresInMs } = entry;
  const defaultApproval = { role, expiresInMs, approvers: entry.approvers, selfApproval: entry.selfApproval };
  const mayHarm = !readOnly && (policy === "writes" || annotations.destructiveHint !== false);
  const asks = Array.isArray(policy)
    ? matches(policy, server, name) || (hasTypo && mayHarm)
    : policy !== "never" && mayHarm;
  const unmarked =
    !Array.isArray(policy) &&
    (override.readOnly ?? annotations.readOnlyHint ?? annotations.destructiveHint) === undefined;
  return {
    server,
    entry,
    remoteName: name,
    description: tool.description || tool.title || name,
    inputSchema: tool.inputSchema ?? { type: "object" },
    readOnly,
    safe: override.safe ?? readOnly,
    timeoutMs: override.timeoutMs ?? entry.timeoutMs,
    approval: asks ? { note: unmarked ? UNMARKED : undefined, ...defaultApproval } : undefined,
    defaultApproval,
    asksByDefault: asks && unmarked,
    runsAsTask: tool.execution?.taskSupport === "required",
    readsResources: tool === RESOURCE_READER,
  };
}

/**
 * Nothing can be injected into a URI, so a model could read another tenant's resource. Where values are `injected`, the
 * entry must therefore ask for the reader by its name.
 */
function allowsResources({ tools }: ServerEntry, injected: readonly string[]): boolean {
  return injected.length === 0 || tools?.include?.includes(RESOURCE_READER.name) === true;
}

/** A pattern may match the server's name for a tool, or the name that Belay gives it. */
function matches(patterns: readonly string[], server: string, tool: string): boolean {
  const names = [tool, plainAlias(server, tool)];
  return patterns.some((pattern) => names.some((name) => picomatch.isMatch(name, pattern, { bash: true, dot: true })));
}
