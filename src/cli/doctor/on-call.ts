import type { WebhookSettings } from "../../config/notifier-settings.ts";
import type { BelayConfig } from "../../config/settings.ts";
import type { SenderSettings, TriggerSettings } from "../../config/trigger-settings.ts";
import type { Host } from "../../host/host.ts";
import { httpClients } from "../../net/http-client.ts";
import { explainTlsError } from "../../net/network-error.ts";
import type { NetworkSettings } from "../../net/settings.ts";
import { isLoopback, refuseForeignPages } from "../../server/origin.ts";
import { listeningUrl, withSlash } from "../../server/public-url.ts";
import { quoted } from "../../util/text.ts";
import { nextSlots } from "../trigger/slots.ts";
import { peopleOf } from "./approvers.ts";
import { type Check, failed, note, passed } from "./check.ts";
import { checkTriggerTools } from "./trigger-tools.ts";

const MIN_SECRET_CHARS = 16;
const NEW_SECRET = 'Make one with "openssl rand -hex 32", and give it to the sender too.';

const clientFor = httpClients({ connectTimeoutMs: 10_000, useNodeProxy: true });

/** Checks the triggers, the webhook notifiers, and the addresses that they rely on. Nothing is sent to a notifier. */
export async function checkOnCall(host: Host): Promise<Check[]> {
  const { config } = host;
  const triggers = Object.entries(config.triggers).map(async ([name, settings]) => {
    const subject = `trigger ${name}`;
    return [
      passed(subject, describeTrigger(name, settings, config)),
      ...(settings.type === "schedule" ? [] : checkSecret(subject, settings)),
      ...checkAudience(subject, settings, config),
      ...(await checkTriggerTools(host, name, settings)),
    ];
  });
  const webhooks = Object.entries(config.notifiers).flatMap(([name, settings]) =>
    settings.type === "webhook" ? [checkWebhook(name, settings, config)] : [],
  );
  return [...(await Promise.all([...triggers, ...webhooks])).flat(), ...checkLinks(config), ...checkHostNames(config)];
}

function describeTrigger(name: string, settings: TriggerSettings, { publicUrl, host, port }: BelayConfig): string {
  if (settings.type === "schedule") return `asks ${settings.expert} next on ${nextSlots(settings, 1)[0]?.local}`;
  const address = `${withSlash(publicUrl ?? listeningUrl(host, port))}api/v1/triggers/${name}`;
  return `takes ${settings.type} alerts for ${settings.expert} at ${address}`;
}

function checkSecret(subject: string, { type, secret }: SenderSettings): Check[] {
  // The other senders can sign with any text.
  if (type === "alertmanager" && /[^!-~]/.test(secret))
    return [failed(subject, "its secret has a space or another character that no bearer token has", NEW_SECRET)];
  if (secret.length >= MIN_SECRET_CHARS) return [];
  return [note(subject, `its secret has fewer than ${MIN_SECRET_CHARS} characters, and could be guessed`, NEW_SECRET)];
}

/** Warns of a trigger whose findings would reach nobody. Who is known to an OIDC issuer cannot be seen here. */
function checkAudience(subject: string, { notify, tenant, shared }: TriggerSettings, config: BelayConfig): Check[] {
  const checks: Check[] = [];
  if (notify.length === 0) {
    const fix = 'Add one under "notifiers" in belay.yaml, and name it in the trigger\'s "notify".';
    checks.push(note(subject, "has no notifier, so its findings and approvals are seen only in the console", fix));
  }
  if (config.auth?.oidc) return checks;
  const people = [...peopleOf(config).filter((person) => person.tenant === tenant), ...slackUsersOf(tenant, config)];
  const named = [shared].flat().filter((role) => typeof role === "string");
  const missing = named.filter((role) => !people.some(({ roles }) => roles.includes(role)));
  if (people.length === 0) {
    const fix = `Set the trigger's "tenant" to your team's, or add a key with "belay key --tenant ${tenant}".`;
    checks.push(note(subject, `nobody belongs to its tenant "${tenant}", so nobody can open its threads`, fix));
  } else if (missing.length > 0) {
    const fix = config.auth
      ? `Correct "shared", or add a key with "belay key --tenant ${tenant} --user <name> --roles ${missing[0]}".`
      : `Correct "shared", or put localRoles: [${missing.join(", ")}] in belay.yaml.`;
    checks.push(
      note(subject, `shares its threads with ${quoted(missing)}, which nobody in "${tenant}" has as a role`, fix),
    );
  }
  return checks;
}

/** The people whose roles are given by a Slack notifier, and who need no key. */
function slackUsersOf(tenant: string, { notifiers }: BelayConfig): { roles: readonly string[] }[] {
  return Object.values(notifiers)
    .flatMap((settings) =>
      settings.type === "slack" && settings.tenant === tenant ? Object.values(settings.users) : [],
    )
    .map((user) => ({ roles: (typeof user === "object" && user.roles) || [] }));
}

async function checkWebhook(name: string, settings: WebhookSettings, { triggers }: BelayConfig): Promise<Check[]> {
  const subject = `notifier ${name}`;
  const reach = await checkReach(subject, settings);
  const isNamed = Object.values(triggers).some(({ notify }) => notify.includes(name));
  if (isNamed || settings.approvalsFor.length > 0) return [reach];
  return [reach, note(subject, "will hear of nothing", `Name it in a trigger's "notify", or give it "approvalsFor".`)];
}

/** Only opens a connection, since some receivers act on a request of any kind. It shows no path, which may be a secret. */
async function checkReach(subject: string, settings: WebhookSettings & NetworkSettings): Promise<Check> {
  const url = new URL(settings.url);
  try {
    (await clientFor(settings).connect(url)).destroy();
    return passed(subject, `${url.origin} takes connections; no notice was sent`);
  } catch (error) {
    const detail = `${url.origin} cannot be reached: ${explainTlsError(error, url.host)}`;
    return failed(subject, detail, 'Start the receiver, or correct "url".');
  }
}

const isWildcard = (host: string): boolean => host === "0.0.0.0" || host === "::";

/** Without `publicUrl`, a notice links to the address that the service listens on. */
function checkLinks({ publicUrl, host, port, notifiers }: BelayConfig): Check[] {
  const isUseless = Object.values(notifiers).some((settings) => {
    const isLocal = settings.type === "webhook" && isLoopback(new URL(settings.url).hostname);
    return isWildcard(host) || (isLoopback(host) && !isLocal);
  });
  if (publicUrl || !isUseless) return [];
  const detail = `is not set, so notices link to ${listeningUrl(host, port)}, which opens on no other machine`;
  return [note("publicUrl", detail, "Set it in belay.yaml to the address at which your team opens the console.")];
}

/** Without authentication, the service answers only to the names that it knows as its own. */
function checkHostNames(config: BelayConfig): Check[] {
  const { auth, publicUrl, host, allowedHosts, triggers } = config;
  if (auth) return [];
  const url = publicUrl === undefined ? undefined : new URL(publicUrl);
  try {
    refuseForeignPages({ headers: { host: url?.host } }, config);
  } catch {
    const detail = `lacks ${url?.hostname}, so with no authentication, senders and links that use publicUrl get 403`;
    return [note("allowedHosts", detail, `Put allowedHosts: ["${url?.hostname}"] in belay.yaml, or add auth.`)];
  }
  const hasSenders = Object.values(triggers).some(({ type }) => type !== "schedule");
  if (!hasSenders || isLoopback(host) || allowedHosts.length > 0) return [];
  const detail =
    "is empty, so with no authentication, a sender that calls Belay by a name, such as a container's, gets 403";
  return [note("allowedHosts", detail, "Add the name in the sender's URL to allowedHosts in belay.yaml, or add auth.")];
}
