import { BelayError } from "../core/errors.ts";
import type { Logger } from "../core/logger.ts";
import type { Page, PageQuery } from "../core/page.ts";
import type { Store } from "../core/store.ts";
import type { Reader } from "../core/thread.ts";
import type { Settlement, Write, WriteFilter } from "../core/writes.ts";
import type { Runs } from "../runs/runs.ts";
import { encodeJson } from "../util/json-text.ts";
import { abridge } from "../util/text.ts";
import { Access, type Caller, notFound, type Served } from "./access.ts";
import type { Directory } from "./directory.ts";
import { noteBy, screenNote } from "./notes.ts";

const QUOTED_ARGUMENT_CHARS = 500;

type Finding = Pick<Settlement, "happened" | "note">;

/** The record of writes, as each caller may see it. */
export class Writes {
  constructor(
    private readonly host: Served & { readonly experts: Directory; readonly store: Store; readonly logger: Logger },
    private readonly runs: Runs,
  ) {}

  list(caller: Caller, query: WriteFilter & PageQuery): Promise<Page<Write>> {
    const reader = new Access(caller, this.host).readerOfWrites;
    return this.host.store.writes.list({ ...query, tenant: caller.tenant, reader });
  }

  /** Records what a person found had become of an `unknown` write, and tells its thread. It sends nothing. */
  async settle(caller: Caller, id: string, { happened, note }: Finding): Promise<Write> {
    const { store } = this.host;
    const access = new Access(caller, this.host);
    const write = await this.#find(caller.tenant, id, access.readerOfWrites);
    const key = access.keyOf(write.threadId);
    const thread = write.threadDeleted ? undefined : await store.thread(key);
    access.requireSettle(write, !!thread && !!(await store.thread(key, access.reader)));
    if (write.settled) throw new BelayError("already_settled", `${write.settled.by} has already settled write ${id}`);
    if (write.outcome !== "unknown") {
      throw new BelayError(
        "already_settled",
        `write ${id} is "${write.outcome}", and only an "unknown" one is settled`,
      );
    }

    const by = caller.user;
    if (thread) {
      const screened = note && (await screenNote(note, caller, thread, this.host));
      const told = noteBy(by, describe(write, { happened, note: screened }));
      await this.runs.amend(key, ({ owner }) => {
        if (owner === undefined) throw new BelayError("thread_busy", "the thread was deleted meanwhile; try again");
        return [{ type: "write.settled", writeId: id, happened, note: screened, by }, told];
      });
    } else {
      await store.writes.settle(caller.tenant, id, { happened, note, by, at: new Date().toISOString() });
    }
    return this.#find(caller.tenant, id);
  }

  async #find(tenant: string, id: string, reader?: Reader): Promise<Write> {
    const [write] = (await this.host.store.writes.list({ tenant, id, reader, limit: 1 })).items;
    if (write) return write;
    throw notFound("write", id);
  }
}

function describe(write: Write, { happened, note }: Finding): string {
  const call = `${write.name} with ${abridge(encodeJson(write.arguments), QUOTED_ARGUMENT_CHARS)}`;
  const finding = happened ? "it happened" : "it did not happen";
  return [`I have checked the call of ${call}, whose outcome was unknown: ${finding}.`, note]
    .filter(Boolean)
    .join("\n");
}
