// `belay/client`. It runs in browsers too, so nothing that it imports may need Node.
export { ApiError } from "./client/api-error.ts";
export { attachmentOf } from "./client/attachment.ts";
export { type Client, createClient } from "./client/client.ts";
export type { Paged } from "./client/paged.ts";
export type { RunStream, StreamEvent } from "./client/run-stream.ts";
export type { ClientOptions, Fetch, RequestOptions } from "./client/transport.ts";
export type { ErrorCode } from "./core/errors.ts";
export type { Interrupt, Reply, RunEvent } from "./core/events.ts";
export type { Replies } from "./server/replies.ts";
export type { Requests } from "./server/requests.ts";
export { decodeJson, encodeJson, LongInteger } from "./util/json-text.ts";
