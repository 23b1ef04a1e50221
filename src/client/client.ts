import type { Reply } from "../core/events.ts";
import type { Replies } from "../server/replies.ts";
import type { Requests } from "../server/requests.ts";
import { randomId } from "../util/random-id.ts";
import { type Paged, paged } from "./paged.ts";
import { openStream, RunStream } from "./run-stream.ts";
import { api, type Call, type ClientOptions, type RequestOptions as Options, Transport } from "./transport.ts";

interface ChatOptions extends Options {
  /** However often a chat is sent with the same key, it starts one run. By default, each call makes up its own. */
  idempotencyKey?: string;
}

type Result<Name extends keyof Replies> = Promise<Replies[Name]>;
type List<Name extends keyof Replies, Key extends keyof Replies[Name]> = Paged<
  Replies[Name],
  Replies[Name][Key] extends (infer Item)[] ? Item : never
>;

/** Belay's HTTP API. A method that fails throws an `ApiError`. A run that fails is a reply with that `status`. */
export interface Client {
  /** The service's address, with no slash at its end. */
  readonly url: string;
  /** Sends a message, and waits until its run ends or pauses. */
  chat(expert: string, request: Requests["Chat"], options?: ChatOptions): Promise<Reply>;
  /** Sends a message, and gives its run's events once the message is stored. */
  stream(expert: string, request: Requests["Chat"], options?: ChatOptions): Promise<RunStream>;
  /** Sends a message, and gives the ids of its thread and run once it is stored. */
  start(expert: string, request: Requests["Chat"], options?: ChatOptions): Result<"Accepted">;
  /** Answers a paused run's questions, and waits until it ends or pauses again, unless `wait` is false. */
  resume(threadId: string, request: Requests["Resume"], options?: Options): Promise<Reply>;
  /** Answers a paused run's questions, and gives the events that follow. */
  streamResume(threadId: string, request: Omit<Requests["Resume"], "wait">, options?: Options): Promise<RunStream>;
  experts: {
    list(options?: Options): Result<"ExpertList">;
    get(name: string, options?: Options): Result<"Expert">;
  };
  threads: {
    /** Most recently updated first. */
    list(query?: Requests["ThreadsQuery"], options?: Options): List<"ThreadPage", "threads">;
    get(id: string, options?: Options): Result<"Thread">;
    /** Oldest first. */
    messages(id: string, query?: Requests["PageQuery"], options?: Options): List<"MessagePage", "messages">;
    update(id: string, changes: Requests["ThreadChanges"], options?: Options): Result<"Thread">;
    /** Adds a message that starts no run. */
    addNote(id: string, note: Requests["Note"], options?: Options): Result<"Message">;
    /** Cancels the thread's current run, or the one named. */
    cancel(id: string, request?: Requests["Cancel"], options?: Options): Result<"Cancellation">;
    delete(id: string, options?: Options): Promise<void>;
    /** The content of one of a message's `attachments`. */
    attachment(id: string, attachmentId: string, options?: Options): Promise<Response>;
    /** The thread as a file: a recording, or a timeline in Markdown. */
    export(id: string, query?: Requests["ExportQuery"], options?: Options): Promise<Response>;
  };
  runs: {
    /** A run's reply, as far as it has come. */
    get(id: string, options?: Options): Promise<Reply>;
    /** A run's events from its start, or those after the `seq` in `after`. Nothing is sent until they are read. */
    follow(id: string, options?: Options & { after?: number }): RunStream;
    /** One call's whole result, however large. */
    toolCall(id: string, callId: string, options?: Options): Result<"WholeToolCall">;
  };
  interrupts: {
    /** The questions that wait, oldest first. */
    list(query?: Requests["InterruptsQuery"], options?: Options): List<"InterruptPage", "interrupts">;
  };
  writes: {
    /** Newest first. */
    list(query?: Requests["WritesQuery"], options?: Options): List<"WritePage", "writes">;
    /** All writes that match as one file, unless a `limit` is given. */
    csv(query?: Requests["WritesQuery"], options?: Options): Promise<Response>;
    /** Says what became of a write whose outcome is unknown. */
    settle(id: string, settlement: Requests["Settlement"], options?: Options): Result<"Write">;
  };
  triggers: {
    /** The triggers, and their receipts, newest first. `for await` gives the receipts. */
    list(query?: Requests["TriggersQuery"], options?: Options): List<"TriggerPage", "receipts">;
    /** Sends alerts. Put the trigger's secret or signature in `headers`. A string is sent as it is. */
    send(name: string, alerts: object | string, options?: Options): Result<"Acknowledgement">;
  };
  notices: {
    /** The notifiers, and their notices, newest first. `for await` gives the notices. */
    list(query?: Requests["NoticesQuery"], options?: Options): List<"NoticePage", "notices">;
    retry(id: string, options?: Options): Result<"Notice">;
  };
  /** The MCP servers. */
  servers: {
    list(options?: Options): Result<"ServerList">;
    refresh(name: string, options?: Options): Result<"RefreshedServer">;
    beginSignIn(name: string, query?: Requests["ServerSignInQuery"], options?: Options): Result<"ServerSignInStart">;
    finishSignIn(request: Requests["ServerSignIn"], options?: Options): Result<"ServerSignIn">;
    signOut(name: string, options?: Options): Promise<void>;
  };
  /** The console's single sign-on. */
  session: {
    methods(options?: Options): Result<"SignInMethods">;
    begin(options?: Options): Result<"SignInStart">;
    finish(request: Requests["Session"], options?: Options): Result<"Session">;
    /** Ends the session whose key this client has. */
    end(options?: Options): Promise<void>;
  };
  /** Who the service takes you for. */
  me(options?: Options): Result<"Identity">;
  kpi(query?: Requests["KpiQuery"], options?: Options): Result<"Kpi">;
  /** Has the service read the project's files again. */
  reload(options?: Options): Result<"Reload">;
  /** What was wrong in the project's files. */
  problems(options?: Options): Result<"FileProblems">;
  health(options?: Options): Result<"Health">;
  ready(options?: Options): Result<"Health">;
  /** In Prometheus's text format. */
  metrics(options?: Options): Promise<string>;
  openApi(options?: Options): Result<"OpenApi">;
}

export function createClient(clientOptions: ClientOptions): Client {
  const transport = new Transport(clientOptions);
  const json = <T>(call: Call, options: Options = {}): Promise<T> =>
    transport.send(call, options, (exchange) => exchange.json<T>());
  const text = (call: Call, options: Options = {}): Promise<string> =>
    transport.send(call, options, ({ response, wait }) => wait(response.text()));
  const file = (call: Call, options: Options = {}): Promise<Response> =>
    transport.send(call, options, ({ response }) => response);
  const list = <Key extends string, Item, Page extends Record<Key, Item[]> & { nextCursor?: string }>(
    key: Key,
    callOf: () => Call,
    options?: Options,
  ): Paged<Page, Item> => {
    const read = async (next: { cursor?: string }): Promise<Page> => {
      const { path, query } = callOf();
      return json(get(path, { ...query, ...next }), options);
    };
    return paged<Page, Item>(read, (page) => page[key]);
  };

  // Each method is async, so that a bad argument rejects its promise as any other failure does.
  const client: Client = {
    url: transport.url,
    chat: async (expert, request, options) => (await client.stream(expert, request, options)).reply(),
    stream: async (expert, request, options = {}) =>
      openStream(transport, chat(expert, { ...request, stream: true }, options), options),
    start: async (expert, request, options = {}) =>
      json(chat(expert, { ...request, background: true }, options), options),
    resume: async (id, request, options) =>
      request.wait === false
        ? json(post(api`/threads/${id}/resume`, request), options)
        : (await client.streamResume(id, request, options)).reply(),
    async streamResume(id, request, options = {}) {
      const call = post(api`/threads/${id}/resume`, { ...request, stream: true });
      // An approver from outside the thread is sent nothing until the run has stopped.
      return openStream(transport, { ...call, timeoutMs: Number.POSITIVE_INFINITY }, options);
    },
    experts: {
      list: async (options) => json(get(api`/experts`), options),
      get: async (name, options) => json(get(api`/experts/${name}`), options),
    },
    threads: {
      list: (query, options) => list("threads", () => get(api`/threads`, query), options),
      get: async (id, options) => json(get(api`/threads/${id}`), options),
      messages: (id, query, options) => list("messages", () => get(api`/threads/${id}/messages`, query), options),
      update: async (id, body, options) =>
        json({ method: "PATCH", path: api`/threads/${id}`, body, isRepeatable: true }, options),
      addNote: async (id, note, options) => json(post(api`/threads/${id}/notes`, note), options),
      cancel: async (id, request = {}, options) => json(post(api`/threads/${id}/cancel`, request), options),
      delete: async (id, options) => void (await text({ method: "DELETE", path: api`/threads/${id}` }, options)),
      attachment: async (id, fileId, options) => file(get(api`/threads/${id}/attachments/${fileId}`), options),
      export: async (id, query, options) => file(get(api`/threads/${id}/export`, query), options),
    },
    runs: {
      get: async (id, options) => json(get(api`/runs/${id}`), options),
      follow: (runId, { after = 0, ...options } = {}) => new RunStream(transport, options, { runId, after }),
      toolCall: async (id, callId, options) => json(get(api`/runs/${id}/tool-calls/${callId}`), options),
    },
    interrupts: {
      list: (query, options) => list("interrupts", () => get(api`/interrupts`, query), options),
    },
    writes: {
      list: (query, options) => list("writes", () => get(api`/writes`, query), options),
      csv: async (query, options) => file({ ...get(api`/writes`, query), headers: { accept: "text/csv" } }, options),
      settle: async (id, settlement, options) => json(post(api`/writes/${id}/settle`, settlement), options),
    },
    triggers: {
      list: (query, options) => list("receipts", () => get(api`/triggers`, query), options),
      send: async (name, alerts, options) => json(post(api`/triggers/${name}`, alerts), options),
    },
    notices: {
      list: (query, options) => list("notices", () => get(api`/notices`, query), options),
      retry: async (id, options) => json(post(api`/notices/${id}/retry`), options),
    },
    servers: {
      list: async (options) => json(get(api`/mcp/servers`), options),
      refresh: async (name, options) => json(post(api`/mcp/servers/${name}/refresh`), options),
      beginSignIn: async (name, query, options) => json({ ...post(api`/mcp/servers/${name}/sign-in`), query }, options),
      finishSignIn: async (request, options) => json(post(api`/mcp/sign-ins`, request), options),
      signOut: async (name, options) => void (await text(signOut(api`/mcp/servers/${name}/sign-in`), options)),
    },
    session: {
      methods: async (options) => json(get(api`/sign-in`), options),
      begin: async (options) => json(post(api`/sign-in`), options),
      finish: async (request, options) => json(post(api`/session`, request), options),
      end: async (options) => void (await text(signOut(api`/session`), options)),
    },
    me: async (options) => json(get(api`/me`), options),
    kpi: async (query, options) => json(get(api`/kpi`, query), options),
    reload: async (options) => json(post(api`/reload`), options),
    problems: async (options) => json(get(api`/problems`), options),
    health: async (options) => json(get("/healthz"), options),
    ready: async (options) => json(get("/readyz"), options),
    metrics: async (options) => text(get("/metrics"), options),
    openApi: async (options) => json(get("/openapi.json"), options),
  };
  return client;
}

function get(path: string, query?: Call["query"]): Call {
  return { method: "GET", path, query };
}

function post(path: string, body?: Call["body"]): Call {
  return { method: "POST", path, body };
}

function signOut(path: string): Call {
  return { method: "DELETE", path, isRepeatable: true };
}

function chat(expert: string, body: object, { idempotencyKey = randomId() }: ChatOptions): Call {
  const headers = { "idempotency-key": idempotencyKey };
  return { ...post(api`/experts/${expert}/chat`, body), headers, isRepeatable: true };
}
