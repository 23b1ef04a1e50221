import type { JsonObject } from "../util/json.ts";
import type { Checked, JsonSchema } from "../util/schema.ts";
import type { RunContext } from "./context.ts";
import type { Progress } from "./events.ts";
import type { Image, Outcome } from "./message.ts";
import type { Jump } from "./state.ts";

/** What a model is told about a tool. */
export interface ToolSpec {
  /** Legal for every provider: see `TOOL_NAME`. */
  name: string;
  description: string;
  /** May be any JSON Schema: the model adapters repair their own copy. */
  parameters: JsonSchema;
  readOnly?: boolean;
}

export const TOOL_NAME: RegExp = /^[a-zA-Z0-9_-]{1,64}$/;

export const DEFAULT_TOOL_TIMEOUT_MS = 60_000;

/** In the `_meta` of an MCP error result: the server itself does not know whether the call took effect. */
export const OUTCOME_UNKNOWN = "belay/outcomeUnknown";

/** In the `_meta` of an MCP result: a sentence that says what its data lacks. */
export const PARTIAL = "belay/partial";

/** In the `_meta` of a call to a bundled server: the name under which the model has each of that server's tools. */
export const TOOL_NAMES = "belay/toolNames";

/** A demand that a person approves a call before it is sent. */
export interface Approval {
  /** Shown below the question. */
  note?: string;
  /** Only someone with this role may answer. */
  role?: string;
  /** Denies the call if nobody has answered by then. */
  expiresInMs?: number;
  /** How many different people must approve. One is enough by default, and one refusal always ends it. */
  approvers?: number;
  /** With `false`, the user who started the run may refuse the call, but not approve it. */
  selfApproval?: boolean;
}

export interface ToolContext extends RunContext {
  readonly callId: string;
  /** Whether this call paused earlier, and is being entered again. */
  readonly resumed: boolean;
  /** Entries for the `_meta` of an MCP call, such as a trace context. Tool middleware may set them. */
  readonly meta?: Readonly<Record<string, string>>;
  /** Tells the run's listeners, and extends the call's deadline. */
  progress(progress: Progress): void;
  /** @internal Logs that the call has become a task of its MCP server. */
  recordTask?(taskId: string): Promise<void>;
  /** @internal Given after a pause or a restart if the call has become a task. The tool then only follows that task. */
  readonly taskId?: string;
  /** @internal Whether the log has closed the call, as a cancellation does and a shutdown does not. */
  hasResult?(): boolean;
}

export interface ToolResult {
  /** What the model is shown. */
  text: string;
  /** What the API caller gets. It is `text` by default. */
  data?: unknown;
  /** `ok` if not given; `error` if the tool ran and reports a failure of its own. */
  outcome?: Outcome;
  /** The part of `text` that says why the call gave no result, without the advice to the model. */
  cause?: string;
  /** The part of `text` that says what the data lacks. The reply then has a gap. */
  partial?: string;
  images?: Image[];
  jump?: Jump;
}

/** A tool of any kind: a function, a command, a tool of an MCP server, or another expert. */
export interface Tool extends ToolSpec {
  kind: "local" | "mcp" | "agent" | "skill";
  server?: string;
  /** What its MCP server says about using its tools. A reasoner adds this to the prompt, once for each server. */
  serverInstructions?: string;
  /** @internal The server's own name for it. */
  remoteName?: string;
  /** @internal It reaches nothing outside the run but through other tools, so a replay calls it and not a stand-in. */
  staysInRun?: boolean;
  tags?: readonly string[];
  /** Whether a call that may have run can be sent again. Follows `readOnly` if not given. */
  safe?: boolean;
  /** @internal Keeps a safe tool off the record of writes, because it changes nothing outside Belay. */
  isInternal?: boolean;
  /** @internal Says that this call changes nothing, although the tool is not `readOnly`. */
  changesNothing?(args: unknown): boolean;
  /** @internal Who must approve a call that has no `approval` of its own, in a thread that a trigger began. */
  defaultApproval?: Approval;
  /** Whether the tool logs its own work, so that it is entered again after a crash, as a sub-agent is. */
  resumable?: boolean;
  /** The time-out of each attempt. */
  timeoutMs?: number;
  retries?: number;
  /** Checks the model's arguments, and gives the value that `approval` and `call` get. */
  parse(args: JsonObject): Checked;
  /** How lists of tools describe `approval`. The default is `sometimes` if the tool has `approval`, and `never` if not. */
  asksApproval?: "always" | "sometimes" | "never";
  approval?(args: unknown, ctx: RunContext): Approval | undefined | Promise<Approval | undefined>;
  /**
   * Makes one attempt, and never retries. If there is no result, it throws a `BelayError` that says what is known:
   * `tool_not_run` or `tool_may_have_run`, with `retryable` if another attempt could work, and with `details.stale`
   * if a refresh of the connection could help. Anything else that it throws is the tool's own `error`.
   */
  call(args: unknown, ctx: ToolContext): Promise<ToolResult>;
  /** Renews the connection behind `call`, after a failure that had this `details.stale`. */
  refresh?(ctx: RunContext, stale: unknown): Promise<void>;
}

/** A tool set is a function of the run, read at each step. */
export type ToolSource = Tool | readonly ToolSource[] | ToolFactory;

export type ToolFactory = (ctx: RunContext) => ToolSource | Promise<ToolSource>;

export interface RefreshRequest {
  /** All of the expert's servers, if not given. */
  server?: string;
  /** Picks the connection, where credentials differ between callers. */
  ctx?: RunContext;
  /** The `details.stale` of the failure that asks for this. Failures that saw the same one share a refresh. */
  stale?: unknown;
}
