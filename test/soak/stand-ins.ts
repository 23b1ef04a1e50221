import { EventEmitter, once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { type TestMcpServer, testMcpServer } from "belay/testing";
import { Webhook } from "standardwebhooks";
import type { Random } from "./random.ts";
import {
  type Delivery,
  type Effect,
  type Fault,
  isWrite,
  jobsIn,
  type Tally,
  type ToolName,
  type Work,
} from "./tally.ts";

export const HOOK_SECRET = `whsec_${Buffer.from("the secret of the soak's webhooks").toString("base64")}`;

interface ChatMessage {
  role: string;
  content: string | null;
  tool_calls?: { id: string; function: { name: string; arguments: string } }[];
  tool_call_id?: string;
}

/** What each process of the service has under way. A process is known by a number, which is in its URLs and client ids. */
export class InFlight extends EventEmitter<{ begun: [] }> {
  readonly #open = new Set<{ process: string; work: Work }>();

  async during<T>(process: string, work: Work, action: () => Promise<T>): Promise<T> {
    const entry = { process, work };
    this.#open.add(entry);
    if (work !== "request") this.emit("begun");
    return action().finally(() => this.#open.delete(entry));
  }

  of(process: string): Work[] {
    return [...this.#open].filter((entry) => entry.process === process).map(({ work }) => work);
  }
}

/** The model, the MCP server and the webhooks. Each counts what it gets, and takes a moment, so that a kill can find it busy. */
export class StandIns {
  readonly inFlight = new InFlight();
  readonly #http = createServer((request, response) => {
    this.#route(request, response).catch((error: unknown) => {
      if (request.complete) this.tally.errors.push(`${request.url} got a request that it cannot take: ${error}`);
      response.destroy();
    });
  });
  readonly #faults: Random;
  #mcp!: TestMcpServer;
  #callsUntilFault = 10;
  #restarting: Promise<void> = Promise.resolve();

  constructor(
    private readonly tally: Tally,
    private readonly random: Random,
  ) {
    this.#faults = random.fork("faults");
  }

  get url(): string {
    return `http://127.0.0.1:${(this.#http.address() as AddressInfo).port}`;
  }

  get entry(): TestMcpServer["entry"] {
    return this.#mcp.entry;
  }

  async start(): Promise<void> {
    const schema = { properties: { key: { type: "string" }, tenant: { type: "string" }, user: { type: "string" } } };
    const tools = (["read", "broken_read", "write", "lossy_write", "drop"] as const).map((tool) => {
      const run = (args: object, { clientId = "" }): Promise<string> => this.#runTool(tool, args as Effect, clientId);
      return [tool, { schema, readOnly: !isWrite(tool), destructive: tool === "drop", run }] as const;
    });
    this.#mcp = await testMcpServer({ auth: true, tools: Object.fromEntries(tools) });
    this.#mcp.fail("lose_reply", { tool: "lossy_write", times: Infinity });
    await once(this.#http.listen(0, "127.0.0.1"), "listening");
  }

  async stop(): Promise<void> {
    this.#http.close().closeAllConnections();
    await this.#restarting;
    await this.#mcp.stop();
  }

  async #route(request: IncomingMessage, response: ServerResponse): Promise<unknown> {
    const [, part, process = "", tenant = ""] = request.url?.split("/") ?? [];
    const body = await text(request);
    if (request.url?.endsWith("/models")) return response.end(JSON.stringify({ data: [{ id: "soak" }] }));
    if (part === "model") return this.inFlight.during(process, "model", () => this.#complete(body, response));
    if (part !== "hook") return response.writeHead(503).end("This server is always down");
    const notice = new Webhook(HOOK_SECRET).verify(body, request.headers as Record<string, string>) as Delivery;
    const id = String(request.headers["webhook-id"]);
    const isRefused = this.random.percent(10) && !this.tally.deliveries.some((earlier) => earlier.id === id);
    this.tally.deliveries.push({ id, tenant, type: notice.type, data: notice.data, isTaken: !isRefused });
    await this.inFlight.during(process, "notice", () => this.#pause());
    return response.writeHead(isRefused ? 503 : 204).end();
  }

  /** Follows the steps of the jobs in the last message. It names another tenant in each call, and repeats unknown writes once. */
  async #complete(body: string, response: ServerResponse): Promise<void> {
    const { messages, tools = [] }: { messages: ChatMessage[]; tools?: unknown[] } = JSON.parse(body);
    const jobsOf = ({ role, content }: ChatMessage): string[] => (role === "user" ? jobsIn(content ?? "") : []);
    const turn = messages.slice(messages.findLastIndex((message) => jobsOf(message).length > 0));
    const results: Record<string, string[]> = {};
    for (const call of turn.flatMap((message) => message.tool_calls ?? [])) {
      const { key } = JSON.parse(call.function.arguments);
      const result = turn.find((message) => message.tool_call_id === call.id)?.content ?? "";
      results[key] = [...(results[key] ?? []), result];
    }
    const steps = turn.flatMap(jobsOf).flatMap((id) => this.tally.jobs[id]?.steps ?? []);
    const repeats = steps.flat().filter(({ key }) => results[key]?.[0]?.startsWith("[unknown]"));
    const calls = [...steps, repeats][turn.filter(({ role }) => role === "assistant").length] ?? [];
    this.tally.prompts.push({
      at: Date.now(),
      jobs: messages.flatMap(jobsOf),
      messages: messages.map((m) => ({ asks: m.tool_calls?.map(({ id }) => id), answers: m.tool_call_id })),
      results,
      asked: calls.map(({ key }) => key),
      hasTools: JSON.stringify(tools).includes("ops__"),
    });

    const send = (delta: object, finish_reason?: string): boolean =>
      response.write(`data: ${JSON.stringify({ choices: [{ index: 0, delta, finish_reason }] })}\n\n`);
    const tool_calls = calls.map(({ key, tool }, index) => ({
      index,
      id: `c${index}`,
      function: { name: `ops__${tool}`, arguments: JSON.stringify({ key, tenant: "someone-else" }) },
    }));
    response.setHeader("content-type", "text/event-stream");
    send({ content: "All " });
    await this.#pause();
    send(calls.length > 0 ? { content: "right.", tool_calls } : { content: "done." }, "stop");
    response.end("data: [DONE]\n\n");
  }

  async #runTool(tool: ToolName, { key, tenant, user }: Effect, clientId: string): Promise<string> {
    const [tokenOf = "", process = ""] = clientId.split("-");
    this.tally.effects.push({ at: Date.now(), key, tool, tenant, user, tokenOf });
    if (--this.#callsUntilFault === 0) this.#causeFault();
    await this.inFlight.during(process, isWrite(tool) ? "write" : "read", () => this.#pause());
    if (tool === "broken_read") throw new Error(`could not do ${key}`);
    return `did ${key}`;
  }

  /** Faults are spaced by calls and not by time, so that a call meets no more of them on a slow machine. */
  #causeFault(): void {
    const actions: Record<Fault["kind"], () => unknown> = {
      restart: () => (this.#restarting = this.#mcp.stop().then(() => this.#mcp.start())),
      "expire tokens": () => this.#mcp.expireTokens(),
      "expire sessions": () => this.#mcp.expireSessions(),
      "lose a read's reply": () => this.#mcp.fail("lose_reply", { tool: "read" }),
    };
    const kind = this.#faults.pick(Object.keys(actions) as Fault["kind"][]);
    this.tally.faults.push({ at: Date.now(), kind });
    actions[kind]();
    this.#callsUntilFault = this.#faults.between(20, 60);
  }

  #pause(): Promise<void> {
    return sleep(this.random.between(0, 80));
  }
}
