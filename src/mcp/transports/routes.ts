import { type ServerEntry, type TransportName, transportOf } from "../settings.ts";
import type { OpenTransport } from "./transport.ts";

/** The generation of the protocol: `modern` is revision 2026-07-28, and `legacy` is all before it. */
export type Era = "unknown" | "modern" | "legacy";

/** One way to reach a server. With the era `unknown`, the server is asked for its revisions, but not waited for long. */
export interface Route {
  transport: TransportName;
  era: Era;
}

/** The routes to try, in order. `lastEra` is what the server spoke the last time. */
export function routesOf(entry: ServerEntry, lastEra: Era = "unknown"): Route[] {
  const transport = transportOf(entry);
  if (transport === "builtin" || transport === "sse") return [{ transport, era: "legacy" }];
  // A slow modern server may miss the short probe, and some older commands exit when they are probed.
  const eras: Era[] = transport === "http" ? ["unknown", "modern"] : [lastEra, "legacy", "modern"];
  const routes = Array.from(new Set(eras), (era) => ({ transport, era }));
  return transport === "http" && !entry.type ? [...routes, { transport: "sse", era: "legacy" }] : routes;
}

/** Each transport is loaded only when a server needs it. */
export const LOAD_TRANSPORT: Record<TransportName, () => Promise<OpenTransport>> = {
  builtin: async () => (await import("./in-process.ts")).openInProcess,
  stdio: async () => (await import("./stdio.ts")).openStdio,
  http: async () => (await import("./streamable-http.ts")).openStreamableHttp,
  sse: async () => (await import("./sse.ts")).openSse,
  websocket: async () => (await import("./websocket.ts")).openWebSocket,
};
