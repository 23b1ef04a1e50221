import { randomBytes } from "node:crypto";
import { Document } from "yaml";
import { hashKey } from "../config/settings.ts";
import { out } from "./terminal.ts";

/** `belay key`. It changes no file: turning authentication on is the operator's decision. */
export function makeKey({ json, ...owner }: { tenant: string; user: string; roles?: string[]; json?: boolean }): void {
  const key = `belay_${randomBytes(32).toString("base64url")}`;
  const entry = { keyHash: hashKey(key), ...owner };
  if (json) {
    out.json({ key, ...entry });
    return;
  }
  out.line("The key, which is stored nowhere and cannot be shown again:\n\n  ", ["bold", key], "\n");
  out.line("Add this to belay.yaml, and reload or restart the service:\n");
  out.line(new Document({ auth: { apiKeys: [entry] } }).toString({ lineWidth: 0 }));
  out.line('Send the key as "Authorization: Bearer …", or put it in BELAY_API_KEY for belay chat.');
  if (owner.roles?.includes("operator")) return;
  out.line("It cannot reload, or use the system server that shows this machine: those need --roles operator.");
}
