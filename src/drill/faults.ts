import { setTimeout as sleep } from "node:timers/promises";
import type { Tool } from "../core/tool.ts";
import type { ServerEntry } from "../mcp/settings.ts";
import type { ServerSnapshot } from "../mcp/snapshot.ts";
import type { Called, Treatment } from "./caller.ts";
import type { Saboteur } from "./saboteur.ts";

/** The first revision of MCP that has no sessions. */
const SESSIONLESS = "2026-07-28";
/** A hang is waited out for this long, or for several times the plain call if that is longer. */
const HANG_MS = 2000;
const REJOIN_MS = 15_000;

export interface Judgement {
  verdict: "held" | "failed" | "not_applicable" | "not_tried";
  detail: string;
}

/** One server, with a call that is known to work on it. */
export interface Scene {
  tenant: string;
  entry: ServerEntry;
  server: ServerSnapshot;
  tool: Tool;
  /** How long the call took with no fault. */
  usualMs: number;
  saboteur: Saboteur;
  call(treatment?: Treatment): Promise<Called>;
}

const held = (detail: string): Judgement => ({ verdict: "held", detail });
const failed = (detail: string): Judgement => ({ verdict: "failed", detail });
const notApplicable = (detail: string): Judgement => ({ verdict: "not_applicable", detail });
const notTried = (detail: string): Judgement => ({ verdict: "not_tried", detail });

/** The faults, in the order in which they are tried. The outage is last, as it is the slowest to get over. */
export const FAULTS: Record<string, (scene: Scene) => Promise<Judgement>> = {
  async "expired token"(scene) {
    const { auth, url, headers = {} } = scene.entry;
    if (!url) return notApplicable("a local server gets no token on its connection");
    if (!auth && Object.keys(headers).length === 0) return notApplicable("it is sent no token");
    if (auth?.type === "forward") return notTried("the token is the caller's, and only the caller can renew it");
    const bearer = auth?.type === "bearer" ? (auth.perTenant?.[scene.tenant] ?? auth) : undefined;
    if (auth?.type !== "client_credentials" && !bearer?.file && !bearer?.command) {
      return notTried(
        'its credentials are fixed text. If they can expire, give "auth" a file, a command or a tokenUrl',
      );
    }
    scene.saboteur.expireToken();
    return recovers(scene, "fetched a token again, and the call went through");
  },

  async "expired session"(scene) {
    const { transport, protocolVersion = "" } = scene.server;
    if (transport !== "http" && transport !== "sse") {
      return notApplicable(`a ${transport} server has no session apart from its connection`);
    }
    if (protocolVersion >= SESSIONLESS) return notApplicable(`MCP ${protocolVersion} has no sessions`);
    if (transport === "http" && scene.saboteur.sentNoSessionId) return notApplicable("it issues no session id");
    scene.saboteur.expireSessions();
    return recovers(scene, "opened a new session, and the call went through");
  },

  hang(scene) {
    const timeoutMs = Math.min(scene.tool.timeoutMs ?? Infinity, Math.max(HANG_MS, 5 * scene.usualMs));
    const whose = timeoutMs === scene.tool.timeoutMs ? "its time-out" : "shortened for the drill";
    scene.saboteur.hangNextCall();
    return recovers(scene, `gave up after ${timeoutMs} ms (${whose}), and asked again`, { timeoutMs });
  },

  "lost reply"(scene) {
    scene.saboteur.loseNextReply();
    return recovers(scene, "reconnected, and asked again");
  },

  /** The same read-only tool, which Belay is told is not safe to repeat. */
  async "lost reply to a write"({ saboteur, call }) {
    const before = saboteur.delivered;
    saboteur.loseNextReply();
    const result = await call({ safe: false });
    const sent = saboteur.delivered - before;
    if (sent > 1) return failed(`the call was sent ${sent} times`);
    if (result.outcome !== "unknown") return failed(`its fate was not known, yet ${endingOf(result)}`);
    return held('sent once, and reported as "unknown" (a read stood in for the write)');
  },

  async outage(scene) {
    scene.saboteur.takeDown();
    const result = await scene.call();
    if (result.outcome !== "unavailable") return failed(`the server was down, yet ${endingOf(result)}`);
    if (!result.gaps.some(({ server }) => server === scene.server.name)) return failed("the reply listed no gap");
    const began = performance.now();
    const after = await recovery(scene);
    if (after.outcome !== "ok") return failed(`the server was back, yet ${endingOf(after)}`);
    const seconds = ((performance.now() - began) / 1000).toFixed(1);
    return held(`reported "unavailable" with a gap, and worked ${seconds} s after the server was back`);
  },
};

/** Ends all faults, and calls until that works again or should have. */
export async function recovery({ saboteur, call }: Scene): Promise<Called> {
  saboteur.heal();
  const deadline = performance.now() + REJOIN_MS;
  for (;;) {
    const result = await call();
    if (result.outcome === "ok" || performance.now() > deadline) return result;
    await sleep(250);
  }
}

/** The outcome, and the first line of its cause. */
export function endingOf({ outcome, text, cause = text }: Called): string {
  return `the call ended as "${outcome}"${outcome === "ok" ? "" : `: ${cause.split("\n")[0]}`}`;
}

async function recovers({ call, tool }: Scene, how: string, treatment?: Treatment): Promise<Judgement> {
  const result = await call(treatment);
  if (result.outcome === "ok") return result.attempts > 1 ? held(how) : held("the call still gave a result");
  if (result.outcome === "unknown" && tool.safe === false) {
    return held('reported as "unknown" and not sent again, as the tool is marked unsafe to repeat');
  }
  return failed(`${endingOf(result)}${tool.retries === 0 ? ' Its server has "retries": 0.' : ""}`);
}
