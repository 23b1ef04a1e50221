import { randomBytes } from "node:crypto";
import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { isCollection, parseDocument, stringify } from "yaml";
import { isConfigFile } from "../config/folders.ts";
import { hashKey } from "../config/settings.ts";
import { readText } from "../config/text.ts";
import { LOCAL_IDENTITY } from "../core/context.ts";
import { BelayError } from "../core/errors.ts";
import { out } from "./terminal.ts";

interface KeyFlags {
  dir: string;
  tenant: string;
  user: string;
  roles?: string[];
  json?: boolean;
}

/** `belay key`. It changes no file: turning authentication on is the operator's decision. */
export function makeKey({ dir, json, ...owner }: KeyFlags): void {
  const key = `belay_${randomBytes(32).toString("base64url")}`;
  const entry = { keyHash: hashKey(key), ...owner };
  if (json) {
    out.json({ key, ...entry });
    return;
  }
  if (!existsSync(dir)) throw new BelayError("not_found", `there is no folder ${dir}`);
  const file = readdirSync(dir).find(isConfigFile);
  const { where, lines, isFirst } = additionTo(file ? readText(join(dir, file), file) : "", entry);
  out.line("The key, which is stored nowhere and cannot be shown again:\n\n  ", ["bold", key], "\n");
  out.line(`Add this to ${file ?? "belay.yaml"}${where}, and reload or restart the service:\n`);
  out.line(lines);
  out.line('Send the key as "Authorization: Bearer …", or put it in BELAY_API_KEY for the command line.');
  if (!owner.roles?.includes("operator")) {
    out.line("It cannot reload, or use the system server that shows this machine: those need --roles operator.");
  }
  if (isFirst) out.line("\n", aboutEarlierThreads(owner));
}

/** The lines that add a key to the settings in `text`, indented as the lines around them will be. */
function additionTo(text: string, entry: object): { where: string; lines: string; isFirst?: true } {
  const document = parseDocument(text);
  for (const [path, addition] of [
    [["auth", "apiKeys"], [entry]],
    [["auth"], { apiKeys: [entry] }],
  ] as const) {
    const node = document.getIn(path, true);
    if (!isCollection(node) || !node.range) continue;
    const name = path.join(".");
    if (node.flow)
      return { where: `, first inside the brackets of ${name}`, lines: `${JSON.stringify(addition).slice(1, -1)},\n` };
    const [start] = node.range;
    // An `apiKeys:` with nothing under it must not be written a second time.
    const isEmptyList = node.has("apiKeys");
    const indent = " ".repeat(start - text.lastIndexOf("\n", start) - 1);
    return {
      where: isEmptyList ? ", under auth.apiKeys" : `, at the end of ${name}`,
      lines: stringify(isEmptyList ? [entry] : addition, { lineWidth: 0 }).replace(/^(?=.)/gm, indent),
    };
  }
  return { where: "", lines: stringify({ auth: { apiKeys: [entry] } }, { lineWidth: 0 }), isFirst: true };
}

function aboutEarlierThreads({ tenant, user, roles = [] }: Omit<KeyFlags, "dir">): string {
  const whose = 'The threads from before authentication stay with the user "local" of the tenant "local"';
  const seesThem = tenant === LOCAL_IDENTITY.tenant && (user === LOCAL_IDENTITY.user || roles.includes("admin"));
  if (seesThem) return `${whose}. This key can read them, and share them with that tenant.`;
  return `${whose}, and this key will not see them.\nTo keep them, put your team in that tenant (leave out --tenant), and share them with a key that has --roles admin.`;
}
