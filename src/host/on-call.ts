import type { z } from "zod";
import type { BelayConfig } from "../config/settings.ts";
import type { SenderSettings } from "../config/trigger-settings.ts";
import { BelayError } from "../core/errors.ts";
import type { Notice, NoticeFilter, NotifierSummary } from "../core/notices.ts";
import type { Page, PageQuery } from "../core/page.ts";
import type { Store } from "../core/store.ts";
import type { Acknowledgement, Receipt, ReceiptOutcome, TriggerSummary } from "../core/triggers.ts";
import { DAY_MS, fromNow } from "../util/time.ts";
import { type Caller, notFound } from "./access.ts";

/** A request to a trigger, before anything about it is trusted. */
export interface TriggerRequest {
  token: string | undefined;
  header(name: string): string | undefined;
  /** Reads the body. `json` throws an `invalid_request` that names the cause, if it is not JSON of that shape. */
  read(): Promise<{ bytes: Buffer; json<S extends z.ZodType>(schema: S): z.output<S> }>;
}

/** The part that is loaded only if a trigger is configured. */
export interface TriggerService {
  receive(name: string, settings: SenderSettings, request: TriggerRequest): Promise<Acknowledgement>;
  nextRunAt(name: string): string | undefined;
  saveRefusals(): Promise<void>;
}

/** Hands senders' requests to the triggers, and shows a tenant's operators and admins what came in and what went out. */
export class OnCall {
  triggers: TriggerService | undefined;

  constructor(private readonly host: { readonly config: BelayConfig; readonly store: Store }) {}

  /** Resolves once what came of the request is on disk. */
  receive(name: string, request: TriggerRequest): Promise<Acknowledgement> {
    const { triggers } = this.host.config;
    const settings = Object.hasOwn(triggers, name) ? triggers[name] : undefined;
    if (!settings || settings.type === "schedule") throw notFound("trigger that takes alerts", name);
    if (this.triggers) return this.triggers.receive(name, settings, request);
    throw new BelayError("shutting_down", "this process takes no alerts now", { retryAfterMs: 1000 });
  }

  async listTriggers(
    caller: Caller,
    query: { trigger?: string; outcome?: ReceiptOutcome } & PageQuery,
  ): Promise<{ triggers: TriggerSummary[] } & Page<Receipt>> {
    const { tenant, config, store } = this.#forOperator(caller);
    await this.triggers?.saveRefusals().catch(() => {});
    const since = fromNow(-DAY_MS);
    const triggers = ofTenant(config.triggers, tenant).map(async ([name, settings]) => {
      const { type, expert, notify } = settings;
      const counts = await store.triggers.counts({ tenant, trigger: name }, since);
      const timing = type === "schedule" && {
        cron: settings.cron,
        timezone: settings.timezone,
        nextRunAt: this.triggers?.nextRunAt(name),
      };
      return { name, type, expert, notify, ...timing, counts };
    });
    return { triggers: await Promise.all(triggers), ...(await store.triggers.receipts({ ...query, tenant })) };
  }

  async listNotices(
    caller: Caller,
    query: NoticeFilter & PageQuery,
  ): Promise<{ notifiers: NotifierSummary[] } & Page<Notice>> {
    const { tenant, config, store } = this.#forOperator(caller);
    const notifiers = ofTenant(config.notifiers, tenant).map(async ([name, { type }]) => ({
      name,
      type,
      ...(await store.notices.backlog({ tenant, notifier: name })),
    }));
    return { notifiers: await Promise.all(notifiers), ...(await store.notices.list({ ...query, tenant })) };
  }

  /** Has a notice that failed tried again at once, and for another day. */
  async retryNotice(caller: Caller, id: string): Promise<Notice> {
    const { tenant, store } = this.#forOperator(caller);
    const notice = await store.notices.retry(tenant, id);
    if (!notice) throw notFound("notice", id);
    if (notice.status === "sent") throw new BelayError("already_settled", `notice ${id} has already been sent`);
    return notice;
  }

  #forOperator({ tenant, roles }: Caller): { tenant: string; config: BelayConfig; store: Store } {
    if (roles.includes("operator") || roles.includes("admin"))
      return { tenant, config: this.host.config, store: this.host.store };
    throw new BelayError("forbidden", 'this needs the "operator" or the "admin" role');
  }
}

function ofTenant<Settings extends { tenant: string }>(
  all: Record<string, Settings>,
  tenant: string,
): [string, Settings][] {
  return Object.entries(all).filter(([, settings]) => settings.tenant === tenant);
}
