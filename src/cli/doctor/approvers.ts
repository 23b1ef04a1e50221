import type { BelayConfig } from "../../config/settings.ts";
import { type Identity, LOCAL_IDENTITY } from "../../core/context.ts";
import type { ServerEntry } from "../../mcp/settings.ts";
import { counted } from "../terminal.ts";
import { type Check, note } from "./check.ts";

/** The holder of each API key, or without authentication the local user. */
export function peopleOf({ auth, localRoles }: BelayConfig): Identity[] {
  const local = { ...LOCAL_IDENTITY, roles: [...LOCAL_IDENTITY.roles, ...localRoles] };
  return auth?.apiKeys.map((key) => ({ roles: [], ...key })) ?? [local];
}

/** Warns of a server whose calls could never be approved. Who holds a role at an OIDC issuer cannot be known here. */
export function checkApprovers(name: string, entry: ServerEntry, config: BelayConfig): Check[] {
  const { auth } = config;
  const { approverRole: role, approvers = 1, selfApproval = true, tenants, disabled } = entry;
  if (disabled || auth?.oidc) return [];
  const subject = `server ${name}`;
  if (!auth && (approvers > 1 || !selfApproval)) {
    const detail = "needs a second person to approve its calls, and without authentication there is only one";
    return [note(subject, detail, 'Give each person a key from "belay key".')];
  }
  const people = peopleOf(config);
  const served = [...new Set(people.map(({ tenant }) => tenant))].filter((tenant) => tenants?.includes(tenant) ?? true);
  return served.flatMap((tenant) => {
    const usersOf = (some: Identity[]): number => new Set(some.map(({ user }) => user)).size;
    const all = people.filter((person) => person.tenant === tenant);
    const count = usersOf(all.filter(({ roles }) => !role || roles.includes(role)));
    // If everyone could approve, then whoever asks is one of them.
    const isAskerCounted = !selfApproval && count === usersOf(all);
    if (count - Number(isAskerCounted) >= approvers) return [];
    const who = role ? `with its approverRole "${role}"` : "who could approve";
    const found = count === 0 ? "nobody" : `only ${counted(count, "user")}`;
    const detail = `the tenant "${tenant}" has ${found} ${who}, and a call needs ${counted(approvers, "approval")}${selfApproval ? "" : " besides the asker's"}`;
    const fix = auth
      ? `Add a key with "belay key --tenant ${tenant} --user <name>${role ? ` --roles ${role}` : ""}".`
      : `To try it without authentication, put localRoles: [${role}] in belay.yaml.`;
    return [note(subject, detail, fix)];
  });
}
