import type { Response } from "express";
import { z } from "zod";
import type { Reply } from "../../core/events.ts";
import { statusOnly } from "../../host/access.ts";
import type { Host, Subscription } from "../../host/host.ts";
import { nativeFraming, streamRun, whileOpen } from "../event-stream.ts";
import { type Route, route } from "../route.ts";

/** Many clients write a missing value as `null`. */
const optional = <S extends z.ZodType>(schema: S): z.ZodType<z.output<S> | undefined> =>
  schema.nullish().transform((value) => value ?? undefined);

const stream = optional(z.boolean()).describe("Answer with server-sent events, the last of which is the reply.");

const chatBody = z.strictObject({
  message: z.string().regex(/\S/, "must not be empty"),
  threadId: optional(z.string()).describe("An existing thread, or an id of your own for a new one."),
  existingThread: optional(z.boolean()).describe("Answer 404 if there is no such thread, in place of beginning it."),
  context: optional(z.record(z.string(), z.unknown())).describe(
    "Values for tools and prompts. It cannot set tenant or user.",
  ),
  stream,
  onBusy: optional(z.enum(["queue", "reject", "cancel"])).describe("If the thread has a run at work. Default: queue."),
});

const resumeBody = z.strictObject({
  answers: z.record(z.string(), z.unknown()).describe("By interrupt id."),
  stream,
  wait: optional(z.boolean()).describe("With false, the reply comes once the answers are stored, and has only ids."),
});

export const chatRoutes: Route[] = [
  route("post", "/api/v1/experts/:name/chat", {
    summary: "Send a message.",
    body: chatBody,
    // Only `context` can have many values, and it is passed on unchecked.
    maxValues: Number.POSITIVE_INFINITY,
    headers: { "Idempotency-Key": "A repeat with the same key gets the first request's run." },
    reply: "Reply",
    produces: ["text/event-stream"],
    async handle({ host, caller, param, body: { stream, ...request }, req, res }) {
      const run = await host.chats.start(caller, param("name"), {
        ...request,
        idempotencyKey: req.get("idempotency-key"),
      });
      return answer(host, res, run, stream);
    },
  }),
  route("post", "/api/v1/threads/:id/resume", {
    summary: "Answer a paused run's questions, and let it go on.",
    body: resumeBody,
    reply: "Reply",
    produces: ["text/event-stream"],
    async handle({ host, caller, param, body, res }) {
      const { run, mayRead } = await host.chats.resume(caller, param("id"), body.answers);
      if (body.wait === false) {
        run.close();
        return statusOnly({ threadId: run.threadId, runId: run.runId, status: "running" });
      }
      return mayRead ? answer(host, res, run, body.stream) : statusOnly(await whileOpen(res, run).reply());
    },
  }),
  route("post", "/api/v1/threads/:id/cancel", {
    summary: "Cancel the thread's current run, or the one named. Messages queued behind it go on.",
    body: z.strictObject({ runId: optional(z.string()) }),
    reply: "Cancellation",
    async handle({ host, caller, param, body }) {
      const reply = await host.threads.cancel(caller, param("id"), body.runId);
      return { threadId: param("id"), ...reply, cancelled: reply?.status === "cancelled" };
    },
  }),
];

function answer(host: Host, res: Response, run: Subscription, stream = false): Promise<Reply | undefined> {
  return stream ? streamRun(res, run, nativeFraming(host.logger)) : whileOpen(res, run).reply();
}
