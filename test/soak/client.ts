import { setTimeout as sleep } from "node:timers/promises";
import { keyOf } from "./project.ts";
import type { Replica } from "./service.ts";
import type { InFlight } from "./stand-ins.ts";

export interface Caller {
  tenant: string;
  user: string;
}

export interface Request {
  method?: "GET" | "POST" | "DELETE";
  body?: object;
  headers?: Record<string, string>;
  /** Statuses of 400 and up that are a proper answer to this request. */
  tolerates?: number[];
}

/** Calls the API as a patient client does: it sends a request again, to each replica in turn, until one has answered. */
export class Client {
  #turn = 0;

  constructor(
    private readonly replicas: readonly Replica[],
    private readonly inFlight: InFlight,
    private readonly signal: AbortSignal,
  ) {}

  pause(ms: number): Promise<void> {
    return sleep(ms, undefined, { signal: this.signal });
  }

  /** Gives the body, or nothing for a status that is tolerated. */
  async json<T>(caller: Caller, path: string, request: Request = {}): Promise<T | undefined> {
    for (;;) {
      const response = await this.open(caller, path, request);
      const text = await response.text().catch(() => undefined);
      if (text !== undefined) return response.ok && text ? JSON.parse(text) : undefined;
    }
  }

  /** Gives the items of every page of a list. */
  async list<T>(caller: Caller, path: string, field: string): Promise<T[]> {
    const items: T[] = [];
    let cursor = "";
    do {
      const query = `?limit=1000${cursor && `&cursor=${encodeURIComponent(cursor)}`}`;
      const page = await this.json<Record<string, unknown>>(caller, path + query);
      items.push(...((page?.[field] ?? []) as T[]));
      cursor = String(page?.nextCursor ?? "");
    } while (cursor);
    return items;
  }

  /** Gives the response once its headers have come. Throws on a status that neither a kill nor the request explains. */
  async open({ tenant, user }: Caller, path: string, request: Request = {}): Promise<Response> {
    const { body, method = body ? "POST" : "GET", tolerates = [] } = request;
    const headers = { authorization: `Bearer ${keyOf(tenant, user)}`, "content-type": "application/json" };
    const init = { method, body: JSON.stringify(body), headers: { ...headers, ...request.headers } };
    for (; ; await this.pause(25)) {
      const { id, url } = this.replicas[this.#turn++ % this.replicas.length] as Replica;
      if (!url) continue;
      const send = (): Promise<Response> => fetch(`${url}/api/v1${path}`, init);
      const response = await (body ? this.inFlight.during(id, "request", send) : send()).catch(() => undefined);
      if (!response) continue;
      if (response.ok || tolerates.includes(response.status)) return response;
      const problem = await response.text().catch(() => "");
      if (response.status !== 503)
        throw new Error(`${method} ${path} as ${user} of ${tenant}: ${response.status} ${problem}`);
    }
  }
}
