import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";
import { toNodeHandler } from "@modelcontextprotocol/node";
import {
  type CallToolResult,
  isInitializeRequest,
  isSpecType,
  Server,
  WebStandardStreamableHTTPServerTransport,
} from "@modelcontextprotocol/server";
import { messageOf } from "../core/errors.ts";
import { isObject, type JsonObject } from "../util/json.ts";
import { keepingDigits, tagged } from "../util/json-fetch.ts";
import { decodeJson, encodeJson } from "../util/json-text.ts";
import { compileSchema, type Schema } from "../util/schema.ts";
import { refuseUnknownKeys } from "../util/suggest.ts";

const TOOL_OPTIONS = ["description", "schema", "readOnly", "destructive", "run"];

interface TestTool {
  description?: string;
  /** Any object, if not given. */
  schema?: Schema;
  /** Its `readOnlyHint`. */
  readOnly?: boolean;
  /** Its `destructiveHint`. On a server that is not `strict`, both hints are false if they are not given. */
  destructive?: boolean;
  /** Returns text, or an object as structured content. What it throws is the tool's own error. */
  run(args: JsonObject, call: TestCall): unknown;
}

/** A call that the server ran. */
interface TestCall {
  tool: string;
  arguments: JsonObject;
  meta: JsonObject;
  /** Whose token came with it, if the server has `auth`. */
  clientId?: string;
}

/**
 * An HTTP status turns the call away without running it. `lose_reply` runs it and drops the connection, and `hang`
 * runs it and never answers.
 */
type TestFault = number | "lose_reply" | "hang";

export interface TestServerOptions {
  tools: Record<string, TestTool>;
  /** Demands a token from its own token endpoint, which issues one to any client id. */
  auth?: boolean;
  /**
   * Behaves as a server that is built on an MCP SDK. It lists only the hints that a tool gives, so one with none needs
   * approval. It also checks each call against the tool's schema, and fills in a zod schema's defaults.
   */
  strict?: boolean;
}

/** How to reach a test server, in the form of an `mcpServers` entry. */
interface TestServerEntry {
  type: "http";
  url: string;
  auth?: { type: "client_credentials"; tokenUrl: string; clientId: string; clientSecret: string };
}

/** Starts an MCP server in this process, on a loopback port, that records what it runs and fails on request. */
export async function testMcpServer(options: TestServerOptions): Promise<TestMcpServer> {
  const server = new TestMcpServer(options);
  await server.start();
  return server;
}

export class TestMcpServer {
  /** Every call that ran, in order, also those whose reply was lost. */
  readonly calls: TestCall[] = [];
  sessionsOpened = 0;
  tokensIssued = 0;
  readonly #options: TestServerOptions;
  readonly #sessions = new Map<string, WebStandardStreamableHTTPServerTransport>();
  /** Each valid token's client id. */
  readonly #tokens = new Map<string, string>();
  readonly #faults: { fault: TestFault; times: number; tool?: string }[] = [];
  readonly #http = createServer((request, response) => {
    this.#handle(request, response).catch(() => response.destroy());
  });
  #port = 0;

  constructor(options: TestServerOptions) {
    refuseUnknownKeys(options, ["tools", "auth", "strict"], "testMcpServer()", "invalid_config");
    for (const [name, tool] of Object.entries(options.tools)) {
      refuseUnknownKeys(tool, TOOL_OPTIONS, `the test tool "${name}"`, "invalid_tool");
    }
    this.#options = options;
  }

  get entry(): TestServerEntry {
    const origin = `http://127.0.0.1:${this.#port}`;
    const auth = {
      type: "client_credentials",
      tokenUrl: `${origin}/token`,
      clientId: "test",
      clientSecret: "test-secret",
    } as const;
    return { type: "http", url: `${origin}/mcp`, ...(this.#options.auth && { auth }) };
  }

  /** Makes the next call fail, or the next `times` calls; of one tool, if that is given. Faults queue up. */
  fail(fault: TestFault, { times = 1, tool }: { times?: number; tool?: string } = {}): void {
    this.#faults.push({ fault, times, tool });
  }

  /** Drops the faults that are still queued. */
  recover(): void {
    this.#faults.length = 0;
  }

  expireSessions(): void {
    this.#sessions.clear();
  }

  expireTokens(): void {
    this.#tokens.clear();
  }

  /** After `stop`, starts again on the same port, with no sessions. */
  async start(): Promise<void> {
    await once(this.#http.listen(this.#port, "127.0.0.1"), "listening");
    this.#port = (this.#http.address() as AddressInfo).port;
  }

  /** Cuts every connection, as a crash would. */
  async stop(): Promise<void> {
    const closed = new Promise((resolve) => this.#http.close(resolve));
    this.#http.closeAllConnections();
    this.expireSessions();
    await closed;
  }

  async #handle(request: IncomingMessage, response: ServerResponse): Promise<unknown> {
    const { authorization = "", "mcp-session-id": sessionId } = request.headers;
    const credential = authorization.replace(/^\w+ /, "");
    if (request.url === "/token") return this.#issueToken(credential, response);
    const clientId = this.#tokens.get(credential);
    if (this.#options.auth && !clientId) return response.writeHead(401).end("The token is not valid");

    const body = request.method === "POST" ? decodeJson(await text(request)) : undefined;
    const session = isInitializeRequest(body) ? await this.#openSession() : this.#sessions.get(String(sessionId));
    if (!session) return response.writeHead(sessionId ? 404 : 400).end("No such session");

    const params = isSpecType.CallToolRequest(body) ? body.params : undefined;
    const fault = params && this.#nextFault(params.name);
    if (typeof fault === "number") return response.writeHead(fault).end("A fault that the test asked for");
    if (params && fault) {
      await this.#run(params, clientId);
      return fault === "lose_reply" && response.destroy();
    }
    const auth = clientId ? { token: credential, clientId, scopes: [] } : undefined;
    const handle = toNodeHandler({ fetch: keepingDigits((sent, options) => session.handleRequest(sent, options)) });
    return handle(Object.assign(request, { auth }), response, body);
  }

  #issueToken(basic: string, response: ServerResponse): void {
    const token = randomUUID();
    this.#tokens.set(token, decodeURIComponent(atob(basic).split(":")[0] ?? ""));
    this.tokensIssued++;
    response
      .setHeader("content-type", "application/json")
      .end(JSON.stringify({ access_token: token, token_type: "Bearer" }));
  }

  #nextFault(tool: string): TestFault | undefined {
    const next = this.#faults.find((queued) => queued.times > 0 && (queued.tool ?? tool) === tool);
    if (next) next.times--;
    return next?.fault;
  }

  async #openSession(): Promise<WebStandardStreamableHTTPServerTransport> {
    const server = new Server({ name: "belay-test", version: "1" }, { capabilities: { tools: {} } });
    const unsaid = this.#options.strict ? undefined : false;
    server.setRequestHandler("tools/list", () => ({
      tools: Object.entries(this.#options.tools).map(([name, { description, schema = {}, readOnly, destructive }]) => ({
        name,
        description,
        inputSchema: { ...tagged(compileSchema(schema).json), type: "object" as const },
        annotations: { readOnlyHint: readOnly ?? unsaid, destructiveHint: destructive ?? unsaid },
      })),
    }));
    server.setRequestHandler("tools/call", ({ params }, { http }) => this.#run(params, http?.authInfo?.clientId));
    const id = randomUUID();
    const session = new WebStandardStreamableHTTPServerTransport({ sessionIdGenerator: () => id });
    session.onclose = () => this.#sessions.delete(id);
    await server.connect(session);
    this.#sessions.set(id, session);
    this.sessionsOpened++;
    return session;
  }

  async #run(
    params: { name: string; arguments?: JsonObject; _meta?: JsonObject },
    clientId?: string,
  ): Promise<CallToolResult> {
    const { progressToken: _token, ...meta } = params._meta ?? {};
    const call = { tool: params.name, arguments: params.arguments ?? {}, meta, ...(clientId && { clientId }) };
    try {
      const tool = this.#options.tools[call.tool];
      if (!tool) throw new Error(`There is no tool named "${call.tool}"`);
      const args = this.#options.strict ? parsedArguments(tool, call) : call.arguments;
      this.calls.push(call);
      const value = await tool.run(args, call);
      const said = typeof value === "string" ? value : (encodeJson(value) ?? "");
      return { content: [{ type: "text", text: said }], ...(isObject(value) && { structuredContent: tagged(value) }) };
    } catch (error) {
      return { isError: true, content: [{ type: "text", text: messageOf(error) }] };
    }
  }
}

/** Belay checks arguments too, but it sees neither a zod schema's refinements nor the values that are injected. */
function parsedArguments({ schema = {} }: TestTool, call: TestCall): JsonObject {
  const checked = compileSchema(schema).check(call.arguments);
  if (!checked.ok) throw new Error(`Invalid arguments for the tool ${call.tool}: ${checked.problem}`);
  return isObject(checked.value) ? checked.value : call.arguments;
}
