import { Deadline } from "../core/abort.ts";
import { Failure } from "./failure.ts";
import { type Route, Session } from "./session.ts";
import { type ServerEntry, type TransportName, transportOf } from "./settings.ts";
import { type BuiltinFactory, inProcess } from "./wires/in-process.ts";
import type { OpenWire, WireSettings } from "./wires/wire.ts";

const NETWORK_HANDSHAKE_MS = 4000;
/** A command may have to download the server first. */
const LOCAL_HANDSHAKE_MS = 60_000;

export interface DialOptions extends WireSettings {
  builtin: BuiltinFactory | undefined;
  wrap: ((open: OpenWire) => OpenWire) | undefined;
  /** The session that this one replaces. The route that it took is tried first. */
  previous: Session | undefined;
  signal: AbortSignal;
}

/** Makes a session by the first route that works, and lists its tools. A failure leaves no socket or process behind. */
export async function dial(options: DialOptions): Promise<{ session: Session; listing: unknown[] }> {
  const { entry, previous, signal } = options;
  const ms = entry.connectTimeoutMs ?? (entry.url ? NETWORK_HANDSHAKE_MS : LOCAL_HANDSHAKE_MS);
  const late = (): Failure =>
    new Failure("unreachable", `did not answer within ${ms} ms ("connectTimeoutMs" sets this)`);
  await options.credential?.token();
  let first: unknown;
  for (const route of routesOf(entry, previous)) {
    const open = await wireOf(route.transport, options.builtin);
    signal.throwIfAborted();
    const session = new Session(route, options);
    const deadline = new Deadline(ms, late, signal);
    const close = (): void => void session.close();
    signal.addEventListener("abort", close);
    try {
      await session.connect(options.wrap?.(open) ?? open, deadline.signal);
      return { session, listing: await session.listTools() };
    } catch (error) {
      await session.close();
      if (!anotherRouteMayWork(error) || session.protocolVersion) throw error;
      first ??= error;
    } finally {
      deadline.release();
      signal.removeEventListener("abort", close);
    }
  }
  throw first;
}

function routesOf(entry: ServerEntry, previous: Session | undefined): Route[] {
  const transport = transportOf(entry);
  if (transport === "builtin" || transport === "sse") return [{ transport, era: "legacy" }];
  if (transport === "http") {
    const http: Route = { transport, era: "modern" };
    return entry.type ? [http] : [http, { transport: "sse", era: "legacy" }];
  }
  // Some older servers exit when they are probed, and a slow modern one may miss a short probe.
  const eras = new Set<Route["era"]>([previous?.era ?? "unknown", "legacy", "modern"]);
  return Array.from(eras, (era) => ({ transport, era }));
}

function anotherRouteMayWork(error: unknown): boolean {
  if (!(error instanceof Failure) || error.particulars.status === 403) return false;
  return !["unreachable", "unauthorized", "busy"].includes(error.kind);
}

async function wireOf(transport: TransportName, builtin: BuiltinFactory | undefined): Promise<OpenWire> {
  switch (transport) {
    case "builtin":
      return inProcess(builtin);
    case "stdio":
      return (await import("./wires/stdio.ts")).openStdio;
    case "http":
      return (await import("./wires/streamable-http.ts")).openStreamableHttp;
    case "sse":
      return (await import("./wires/sse.ts")).openSse;
    case "websocket":
      return (await import("./wires/websocket.ts")).openWebSocket;
  }
}
