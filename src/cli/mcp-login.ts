import { spawn } from "node:child_process";
import { loadProject } from "../config/project.ts";
import { BelayError } from "../core/errors.ts";
import { signInSettingsOf } from "../mcp/access.ts";
import { withSlash } from "../server/public-url.ts";
import { quoted } from "../util/text.ts";
import type { ServiceFlags } from "./client.ts";
import { recordedAddress } from "./service-address.ts";
import { aside, out } from "./terminal.ts";

const OPENERS: Partial<Record<NodeJS.Platform, string[]>> = {
  darwin: ["open"],
  win32: ["rundll32", "url.dll,FileProtocolHandler"],
};

/**
 * `belay mcp login`. It opens the console, where the person begins the sign-in in their own browser. An issuer's address
 * is not printed, so that nobody gets used to following one that came from elsewhere.
 */
export async function login(server: string, { dir, url, open }: ServiceFlags & { open: boolean }): Promise<void> {
  const base = url === undefined ? await projectConsole(dir, server) : url.includes("://") ? url : `http://${url}`;
  if (!URL.canParse(base) || !/^https?:/i.test(base))
    throw new BelayError("invalid_request", "--url should look like http://127.0.0.1:8787");
  const { href } = new URL(`#/servers/${encodeURIComponent(server)}`, withSlash(base));
  aside.line(`Sign in to ${server} on this page:`);
  out.line(href);
  if (!open || !out.isTerminal) return;
  const [program = "xdg-open", ...args] = OPENERS[process.platform] ?? [];
  // On a machine with no browser, the printed address is enough.
  spawn(program, [...args, href], { stdio: "ignore", detached: true })
    .on("error", () => {})
    .unref();
}

async function projectConsole(dir: string, server: string): Promise<string> {
  const project = await loadProject({ dir, env: process.env });
  const entry = new Map(Object.entries(project.servers)).get(server);
  if (!entry) {
    const known = quoted(Object.keys(project.servers));
    throw new BelayError("not_found", `there is no MCP server "${server}"; there are ${known}`);
  }
  if (!signInSettingsOf(entry))
    throw new BelayError(
      "invalid_request",
      `server "${server}" has no sign-in: it has no URL, or a credential of its own`,
    );
  const address = project.config.publicUrl ?? recordedAddress(project);
  if (address) return address;
  throw new BelayError("not_found", 'signing in needs the service: start "belay serve" here, or give another\'s --url');
}
