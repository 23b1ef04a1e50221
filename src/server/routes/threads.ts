import { z } from "zod";
import { parsed } from "../body.ts";
import { nativeFraming, streamRun } from "../event-stream.ts";
import { interruptsQuery, noteBody, threadChangesBody, threadsQuery } from "../requests.ts";
import { type Route, route } from "../route.ts";
import { page } from "./fields.ts";

const seq = z
  .string()
  .regex(/^\d{0,9}$/, "must be the id of an event")
  .optional();

export const threadRoutes: Route[] = [
  route("get", "/api/v1/threads", {
    summary: "The threads that you may read, most recently updated first.",
    query: threadsQuery,
    reply: "ThreadPage",
    async handle({ host, caller, query }) {
      const { items, nextCursor } = await host.threads.list(caller, query);
      return { threads: items, nextCursor };
    },
  }),
  route("get", "/api/v1/threads/:id", {
    summary: "A thread, with its open runs and questions.",
    reply: "Thread",
    handle: ({ host, caller, param }) => host.threads.get(caller, param("id")),
  }),
  route("patch", "/api/v1/threads/:id", {
    summary: "Rename a thread, or change who it is open to. For its owner and for admins.",
    body: threadChangesBody,
    reply: "Thread",
    handle: ({ host, caller, param, body }) => host.threads.update(caller, param("id"), body),
  }),
  route("post", "/api/v1/threads/:id/notes", {
    summary: "Add a message that starts no run. The model sees it in the next run.",
    body: noteBody,
    reply: "Message",
    handle: ({ host, caller, param, body }) => host.threads.addNote(caller, param("id"), body.text),
  }),
  route("get", "/api/v1/threads/:id/messages", {
    summary: "A thread's messages, oldest first.",
    query: page,
    reply: "MessagePage",
    async handle({ host, caller, param, query }) {
      const { items, nextCursor } = await host.threads.messages(caller, param("id"), query);
      return { messages: items, nextCursor };
    },
  }),
  route("delete", "/api/v1/threads/:id", {
    summary: "Cancel a thread's open runs, and delete it. Its writes and its KPI figures stay.",
    async handle({ host, caller, param, res }) {
      await host.threads.delete(caller, param("id"));
      res.status(204).end();
    },
  }),
  route("get", "/api/v1/interrupts", {
    summary: "The questions that wait for you, oldest first.",
    query: interruptsQuery,
    reply: "InterruptPage",
    async handle({ host, caller, query }) {
      const { items, nextCursor } = await host.questions.list(caller, query);
      return { interrupts: items, nextCursor };
    },
  }),
  route("get", "/api/v1/runs/:id", {
    summary: "A run's reply, as far as it has come.",
    reply: "Reply",
    handle: ({ host, caller, param }) => host.threads.reply(caller, param("id")),
  }),
  route("get", "/api/v1/runs/:id/events", {
    summary: "A run's events, until it ends or pauses.",
    query: z.object({ after: seq.describe("As Last-Event-ID, for clients that cannot set headers.") }),
    headers: { "Last-Event-ID": "Picks a stream up again after this event." },
    produces: ["text/event-stream"],
    async handle({ host, caller, param, query, req, res }) {
      const header = parsed(z.object({ "Last-Event-ID": seq }), { "Last-Event-ID": req.get("last-event-id") });
      const run = await host.threads.follow(caller, param("id"), Number(header["Last-Event-ID"] || query.after || 0));
      await streamRun(res, run, nativeFraming(host.logger));
    },
  }),
  route("get", "/api/v1/runs/:id/tool-calls/:callId", {
    summary: "One tool call's whole result, however large.",
    reply: "WholeToolCall",
    handle: ({ host, caller, param }) => host.threads.toolCall(caller, param("id"), param("callId")),
  }),
];
