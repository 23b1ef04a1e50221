import { Deadline, untilAborted } from "../util/abort.ts";
import { Failure } from "./failure.ts";
import { type Route, Session } from "./session.ts";
import { type ServerEntry, type TransportName, transportOf } from "./settings.ts";
import { type BuiltinFactory, inProcess } from "./transports/in-process.ts";
import type { OpenTransport, TransportSettings } from "./transports/transport.ts";

const NETWORK_HANDSHAKE_MS = 4000;
/** A command may have to download the server first. */
const LOCAL_HANDSHAKE_MS = 60_000;

export interface DialOptions extends TransportSettings {
  builtin: BuiltinFactory | undefined;
  wrap: ((open: OpenTransport) => OpenTransport) | undefined;
  /** What the server spoke the last time, which is tried first. */
  lastEra: Route["era"] | undefined;
  renewToken: boolean;
  signal: AbortSignal;
}

interface Dialled {
  session: Session;
  listing: unknown[];
}

/** Makes a session and lists its tools, renewing the token at most once. A failure leaves no socket or process. */
export async function dial(options: DialOptions): Promise<Dialled> {
  const { credential, renewToken, signal } = options;
  const renewal = renewToken ? credential?.renew() : undefined;
  // If this fails, the token in hand is still worth a try.
  if (renewal) await untilAborted(renewal, signal).catch(() => {});
  try {
    return await tryRoutes(options);
  } catch (error) {
    if (!credential || !(error instanceof Failure && error.kind === "unauthorized")) throw error;
    await untilAborted(renewal ?? credential.renew(), signal);
    if (renewal) throw error;
    return tryRoutes(options);
  }
}

async function tryRoutes(options: DialOptions): Promise<Dialled> {
  const { entry, lastEra = "unknown", signal } = options;
  const ms = entry.connectTimeoutMs ?? (entry.url ? NETWORK_HANDSHAKE_MS : LOCAL_HANDSHAKE_MS);
  const late = (): Failure =>
    new Failure("unreachable", `did not answer within ${ms} ms ("connectTimeoutMs" sets this)`);
  if (options.credential) await untilAborted(options.credential.token(), signal);
  let first: Failure | undefined;
  for (const route of routesOf(entry, lastEra)) {
    // It has said that it speaks only the newer revision, and each start of a command takes time.
    if (route.transport === "stdio" && route.era === "legacy" && first?.kind === "forgotten") continue;
    const open = await loadTransport(route.transport, options.builtin);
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
      if (!(error instanceof Failure) || error.barsAccess || session.protocolVersion) throw error;
      first ??= error;
    } finally {
      deadline.release();
      signal.removeEventListener("abort", close);
    }
  }
  throw first;
}

function routesOf(entry: ServerEntry, lastEra: Route["era"]): Route[] {
  const transport = transportOf(entry);
  if (transport === "builtin" || transport === "sse") return [{ transport, era: "legacy" }];
  // A slow modern server may miss the short probe, and some older commands exit when they are probed.
  const eras = transport === "http" ? (["unknown"] as const) : ([lastEra, "legacy"] as const);
  const routes = Array.from(new Set([...eras, "modern"] as const), (era): Route => ({ transport, era }));
  return transport === "http" && !entry.type ? [...routes, { transport: "sse", era: "legacy" }] : routes;
}

async function loadTransport(transport: TransportName, builtin: BuiltinFactory | undefined): Promise<OpenTransport> {
  switch (transport) {
    case "builtin":
      return inProcess(builtin);
    case "stdio":
      return (await import("./transports/stdio.ts")).openStdio;
    case "http":
      return (await import("./transports/streamable-http.ts")).openStreamableHttp;
    case "sse":
      return (await import("./transports/sse.ts")).openSse;
    case "websocket":
      return (await import("./transports/websocket.ts")).openWebSocket;
  }
}
