import type { AgentFlow } from "../../agents/agent-flow.ts";
import type { TriggerSettings } from "../../config/trigger-settings.ts";
import { admits, type Identity } from "../../core/context.ts";
import { TRIGGER_USER_PREFIX } from "../../core/triggers.ts";
import type { Host } from "../../host/host.ts";
import { matchesTool } from "../../host/trigger-policy.ts";
import { tokenSourceFor } from "../../mcp/access.ts";
import { Failure } from "../../mcp/failure.ts";
import { plainAlias } from "../../mcp/names.ts";
import type { ServerEntry } from "../../mcp/settings.ts";
import { didYouMean } from "../../util/suggest.ts";
import { quoted } from "../../util/text.ts";
import { connectTo } from "../inspect.ts";
import { type Check, note } from "./check.ts";

/** Checks that a trigger's runs may use their expert's servers, and that each `autoApprove` pattern matches a tool. */
export async function checkTriggerTools(host: Host, name: string, settings: TriggerSettings): Promise<Check[]> {
  const subject = `trigger ${name}`;
  const caller = { tenant: settings.tenant, user: TRIGGER_USER_PREFIX + name, roles: settings.roles };
  const expert = host.experts.served.get(settings.expert)?.expert;
  // The loader has already reported an expert that the trigger cannot use.
  if (!expert || !admits(expert, caller)) return [];
  const experts = withHelpers(expert, caller, host);
  const servers = [...new Set(experts.flatMap(({ mcp }) => mcp?.servers ?? []))];
  const checks = servers.flatMap((server) => checkAccess(subject, server, host.pool.entry(server) ?? {}, caller));
  if (settings.autoApprove.length === 0) return checks;

  const states = await Promise.all(servers.map((server) => connectTo(host.pool, server, caller)));
  const unlisted = servers.filter((_server, index) => states[index]?.state !== "connected");
  const caveat = unlisted.length > 0 ? ` (those of ${quoted(unlisted)} could not be listed)` : "";
  const lists = await Promise.all(experts.map((owner) => host.experts.toolNames(caller, expert.name, owner.name)));
  const names = lists.flat();
  const tools = names.map((name) => ({ name, server: servers.find((each) => name.startsWith(plainAlias(each, ""))) }));
  const unmatched = settings.autoApprove.filter((pattern) => !tools.some((tool) => matchesTool(pattern, tool)));
  return checks.concat(
    unmatched.map((pattern) => {
      const detail = `autoApprove has "${pattern}", which matches none of its tools${caveat}${didYouMean(pattern, names)}`;
      return note(subject, detail, 'Correct or remove it; "belay mcp tools" lists the names.');
    }),
  );
}

/** The expert, and every expert that it can call on in the caller's name. */
function withHelpers(expert: AgentFlow, caller: Identity, { experts }: Host): AgentFlow[] {
  const found = new Set([expert]);
  for (const each of found) {
    for (const ref of each.referencedExperts()) {
      const helper = experts.reachable.lookUp(ref);
      if (helper && admits(helper, caller)) found.add(helper);
    }
  }
  return [...found];
}

function checkAccess(subject: string, server: string, entry: ServerEntry, caller: Identity): Check[] {
  const lacks = (why: string, fix: string): Check[] => [
    note(subject, `cannot use the server ${server}, which ${why}`, fix),
  ];
  const { tenants, roles, disabled } = entry;
  if (disabled) return [];
  if (!admits({ tenants }, caller))
    return lacks(`is not open to the tenant "${caller.tenant}"`, `Add that tenant to the server's "tenants".`);
  if (!admits({ roles }, caller))
    return lacks(`needs one of the roles ${quoted(roles ?? [])}`, `Add one of them to the trigger's "roles".`);
  const token = tokenSourceFor(entry, caller.tenant);
  if (!(token instanceof Failure)) return [];
  return lacks(token.message, `Give the tenant "${caller.tenant}" credentials under the server's "auth.perTenant".`);
}
