import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { AgentFlow, type BelayOptions, createBelay } from "belay";
import { onTestFinished } from "vitest";
import { silentLogger } from "../src/core/logger.ts";
import "./mcp/preload.ts";
import { folder, write } from "./config/folder.ts";

/** A folder with these files, removed after the test. Anything but text is written as JSON, which is YAML too. */
export function projectFolder(files: Record<string, unknown> = {}) {
  const dir = folder(files);
  for (const name of ["experts", "mcp-config"]) mkdirSync(join(dir, name), { recursive: true });
  return { dir, write: (name: string, content: unknown) => write(dir, { [name]: content }) };
}

/** An expert class with these fields. */
export function expertWith(fields: Partial<AgentFlow> | ((expert: AgentFlow) => Partial<AgentFlow>)) {
  return class extends AgentFlow {
    name = "probe";
    description = "A probe.";
    constructor(settings?: AgentFlow["settings"]) {
      super(settings ?? {});
      Object.assign(this, typeof fields === "function" ? fields(this) : fields);
    }
    prompt() {
      return "You are a probe.";
    }
  };
}

/** Calls the API at `url`. `body` is the reply's JSON, and `events` are those of a stream. */
export function clientOf(url: string, key?: string) {
  const open = (method: string, path: string, body?: unknown, init: RequestInit = {}) =>
    fetch(`${url}${path}`, {
      method,
      body: body === undefined || typeof body === "string" ? body : JSON.stringify(body),
      ...init,
      headers: { "content-type": "application/json", ...(key && { authorization: `Bearer ${key}` }), ...init.headers },
    });
  const request = async (...args: Parameters<typeof open>) => {
    const response = await open(...args);
    const text = await response.text();
    const isJson = response.headers.get("content-type")?.includes("json");
    return {
      status: response.status,
      headers: response.headers,
      text,
      body: isJson && JSON.parse(text),
      events: eventsIn(text),
    };
  };
  return {
    open,
    request,
    get: (path: string, init?: RequestInit) => request("GET", `/api/v1${path}`, undefined, init),
    post: (path: string, body: unknown = {}, init?: RequestInit) => request("POST", `/api/v1${path}`, body, init),
    chat: (message: string, rest: object = {}, expert = "probe") =>
      request("POST", `/api/v1/experts/${expert}/chat`, { message, ...rest }),
  };
}

export function eventsIn(text: string) {
  return [...text.matchAll(/^data: (\{.*\})$/gm)].map(([, json]) => JSON.parse(json ?? ""));
}

/** The service in this process, on a free port and a SQLite file, closed after the test. */
export async function startService({ files, ...options }: BelayOptions & { files?: Record<string, unknown> } = {}) {
  const { dir, write } = projectFolder(files);
  const belay = await createBelay({ dir, env: {}, port: 0, drainMs: 200, logger: silentLogger, ...options });
  onTestFinished(() => belay.close());
  const url = await belay.listen();
  return { belay, url, dir: options.dir ?? dir, write, ...clientOf(url), as: (key: string) => clientOf(url, key) };
}
