import picomatch from "picomatch";
import type { BelayConfig } from "../config/settings.ts";
import type { TriggerPolicy } from "../core/calls.ts";
import type { Recipient } from "../core/notices.ts";
import { plainAlias } from "../mcp/names.ts";
import type { RunRecord } from "../runs/run-record.ts";

/**
 * The rules for a run in a thread that `trigger` began, as they are configured now. They relax and limit only the
 * trigger's own runs. If the trigger has been removed, every write of the thread still needs approval.
 */
export function triggerPolicyOf({ triggers }: BelayConfig, tenant: string, { accepted }: RunRecord): TriggerPolicy {
  const settings = accepted.trigger === undefined ? undefined : triggers[accepted.trigger];
  if (settings?.tenant !== tenant) return {};
  return {
    approvalTimeoutMs: settings.approvalTimeoutMs,
    autoApproves: (tool) => settings.autoApprove.some((pattern) => matchesTool(pattern, tool)),
  };
}

/** As in a server's entry, a pattern of `autoApprove` may use the server's own name for the tool, such as `os.clear_block`. */
export function matchesTool(pattern: string, { name, server }: { name: string; server?: string }): boolean {
  const own = server === undefined ? [] : [plainAlias(server, "") + pattern.replace(/[./]/g, "_")];
  return picomatch.isMatch(name, [pattern, ...own], { bash: true, dot: true });
}

/** The notifier as the recipient of a thread's events. */
export function recipientOf({ notifiers }: BelayConfig, notifier: string): Recipient {
  const settings = notifiers[notifier];
  return { notifier, tracksAnswers: settings?.type === "slack" || undefined };
}

/** The tenant's notifiers that have `approvalsFor`. */
export function roleRecipients(config: BelayConfig, tenant: string): Recipient[] {
  return Object.entries(config.notifiers)
    .filter(([, settings]) => settings.tenant === tenant && settings.approvalsFor.length > 0)
    .map(([name, { approvalsFor: roles }]) => ({ ...recipientOf(config, name), roles }));
}
