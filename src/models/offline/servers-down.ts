export interface DownServer {
  server: string;
  reason: string;
}

/** The servers among the gaps that a reasoner lists at the end of a system prompt. A request has no other word of them. */
export function serversDown(system: string): DownServer[] {
  const [, gaps = ""] = /^What you have to go on has gaps\.(.*)/ms.exec(system) ?? [];
  return Array.from(gaps.matchAll(/^- Server (.+?): (.*)$/gm), ([, server = "", reason = ""]) => ({ server, reason }));
}
