import { setTimeout as sleep } from "node:timers/promises";
import type { ServerSnapshot } from "../core/server.ts";
import type { Tool } from "../core/tool.ts";
import type { ServerEntry } from "../mcp/settings.ts";
import type { ResultWithGaps, ToolOverrides } from "./caller.ts";
import type { FaultInjector } from "./fault-injector.ts";

/** The first revision of MCP that has no sessions. */
const SESSIONLESS = "2026-07-28";
/** The time-out for a call that hangs, unless five times the call's usual duration is longer. */
const HANG_MS = 2000;
const RECOVERY_MS = 15_000;

export interface Assessment {
  verdict: "held" | "failed" | "not_applicable" | "not_tried";
  detail: string;
}

/** One server, with a call that is known to work on it. */
export interface Target {
  tenant: string;
  /** Whether the connection uses a sign-in through OAuth. */
  isSignedIn: boolean;
  entry: ServerEntry;
  server: ServerSnapshot;
  tool: Tool;
  /** How long the call took with no fault. */
  usualMs: number;
  injector: FaultInjector;
  call(overrides?: ToolOverrides): Promise<ResultWithGaps>;
}

const held = (detail: string): Assessment => ({ verdict: "held", detail });
const failed = (detail: string): Assessment => ({ verdict: "failed", detail });
const notApplicable = (detail: string): Assessment => ({ verdict: "not_applicable", detail });
const notTried = (detail: string): Assessment => ({ verdict: "not_tried", detail });

/** The faults, in the order in which they are tried. The outage is last, because recovering from it takes longest. */
export const FAULTS: Record<string, (target: Target) => Promise<Assessment>> = {
  async "expired token"(target) {
    const { auth, url, headers = {} } = target.entry;
    if (!url) return notApplicable("a local server gets no token on its connection");
    if (target.isSignedIn) return notTried("it is used with a person's sign-in, which only the service renews");
    if (!auth && Object.keys(headers).length === 0) return notApplicable("it is sent no token");
    if (auth?.type === "forward") return notTried("the token is the caller's, and only the caller can renew it");
    const bearer = auth?.type === "bearer" ? (auth.perTenant?.[target.tenant] ?? auth) : undefined;
    if (auth?.type !== "client_credentials" && !bearer?.file && !bearer?.command) {
      return notTried(
        'its credentials are fixed text. If they can expire, give "auth" a file, a command or a tokenUrl',
      );
    }
    target.injector.expireToken();
    return expectRecovery(target, "fetched a token again, and the call went through");
  },

  async "expired session"(target) {
    const { transport, protocolVersion = "" } = target.server;
    if (transport !== "http" && transport !== "sse") {
      return notApplicable(`a ${transport} server has no session apart from its connection`);
    }
    if (protocolVersion >= SESSIONLESS) return notApplicable(`MCP ${protocolVersion} has no sessions`);
    if (transport === "http" && target.injector.sentNoSessionId) return notApplicable("it issues no session id");
    target.injector.expireSessions();
    return expectRecovery(target, "opened a new session, and the call went through");
  },

  hang(target) {
    const timeoutMs = Math.min(target.tool.timeoutMs ?? Infinity, Math.max(HANG_MS, 5 * target.usualMs));
    const whose = timeoutMs === target.tool.timeoutMs ? "its time-out" : "shortened for the drill";
    target.injector.hangNextCall();
    return expectRecovery(target, `gave up after ${timeoutMs} ms (${whose}), and asked again`, { timeoutMs });
  },

  "lost reply"(target) {
    target.injector.loseNextReply();
    return expectRecovery(target, "reconnected, and asked again");
  },

  /** Calls the same read-only tool, but tells Belay that it is not safe to repeat. */
  async "lost reply to a write"({ injector, call }) {
    const before = injector.delivered;
    injector.loseNextReply();
    const result = await call({ safe: false });
    const sent = injector.delivered - before;
    if (sent > 1) return failed(`the call was sent ${sent} times`);
    if (result.outcome !== "unknown") return failed(`its fate was not known, yet ${describeOutcome(result)}`);
    return held('sent once, and reported as "unknown" (a read stood in for the write)');
  },

  async outage(target) {
    target.injector.takeDown();
    const result = await target.call();
    if (result.outcome !== "unavailable") return failed(`the server was down, yet ${describeOutcome(result)}`);
    if (!result.gaps.some(({ server }) => server === target.server.name)) return failed("the reply listed no gap");
    const began = performance.now();
    const after = await callUntilRecovered(target);
    if (after.outcome !== "ok") return failed(`the server was back, yet ${describeOutcome(after)}`);
    const seconds = ((performance.now() - began) / 1000).toFixed(1);
    return held(`reported "unavailable" with a gap, and worked ${seconds} s after the server was back`);
  },
};

/** Clears all faults, and repeats the call until it succeeds or `RECOVERY_MS` have passed. */
export async function callUntilRecovered({ injector, call }: Target): Promise<ResultWithGaps> {
  injector.clear();
  const deadline = performance.now() + RECOVERY_MS;
  for (;;) {
    const result = await call();
    if (result.outcome === "ok" || performance.now() > deadline) return result;
    await sleep(250);
  }
}

/** Describes a call's outcome, with the first line of its cause. */
export function describeOutcome({ outcome, text, cause = text }: ResultWithGaps): string {
  return `the call ended as "${outcome}"${outcome === "ok" ? "" : `: ${cause.split("\n")[0]}`}`;
}

async function expectRecovery({ call, tool }: Target, how: string, overrides?: ToolOverrides): Promise<Assessment> {
  const result = await call(overrides);
  if (result.outcome === "ok") return result.attempts > 1 ? held(how) : held("the call still gave a result");
  if (result.outcome === "unknown" && tool.safe === false) {
    return held('reported as "unknown" and not sent again, as the tool is marked unsafe to repeat');
  }
  return failed(`${describeOutcome(result)}${tool.retries === 0 ? ' Its server has "retries": 0.' : ""}`);
}
