import type { Response } from "express";
import { z } from "zod";
import { badField } from "../../core/errors.ts";
import type { Host, Subscription } from "../../host/host.ts";
import { statusOnly } from "../../host/questions.ts";
import { sharingSchema } from "../../host/sharing.ts";
import { nativeFraming, streamRun, whileOpen } from "../event-stream.ts";
import { type Route, route } from "../route.ts";
import { sendJson } from "../send.ts";
import { optional, words } from "./fields.ts";

const stream = optional(z.boolean()).describe("Answer with server-sent events, the last of which is the reply.");

const chatBody = z.strictObject({
  message: words,
  threadId: optional(z.string()).describe("An existing thread, or an id of your own for a new one."),
  existingThread: optional(z.boolean()).describe("Answer 404 if there is no such thread, in place of beginning it."),
  context: optional(z.record(z.string(), z.unknown())).describe(
    "Values for tools and prompts. It cannot set tenant or user.",
  ),
  stream,
  background: optional(z.boolean()).describe("Answer 202 once the message is stored, and do not wait for the run."),
  shared: optional(sharingSchema).describe("Opens a new thread to the whole tenant, or to the holders of these roles."),
  onBusy: optional(z.enum(["queue", "wait", "reject", "cancel"])).describe(
    "If the thread has an open run. Only wait leaves a paused run alone. Default: wait in a shared thread, else queue.",
  ),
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
    accepted: { reply: "Accepted", meaning: "The message is stored, and its run goes on in the background." },
    async handle({ host, caller, param, body: { stream, background, ...request }, req, res }) {
      if (stream && background) throw badField("background", "cannot be combined with stream");
      const idempotencyKey = req.get("idempotency-key");
      const run = await host.chats.start(caller, param("name"), { ...request, idempotencyKey });
      if (!background) return stream ? streamEvents(host, res, run) : whileOpen(res, run).reply();
      run.close();
      const { threadId, runId } = run;
      const { status = "queued" } = (await host.store.run(caller.tenant, runId).catch(() => undefined)) ?? {};
      return sendJson(res, 202, { threadId, runId, status });
    },
  }),
  route("post", "/api/v1/threads/:id/resume", {
    summary: "Answer a paused run's questions, and let it go on.",
    body: resumeBody,
    reply: "Reply",
    produces: ["text/event-stream"],
    async handle({ host, caller, param, body, res }) {
      const { run, isPaused, mayRead, reply } = await host.questions.answer(caller, param("id"), body.answers);
      if (body.wait === false) {
        run.close();
        return statusOnly({ threadId: run.threadId, runId: run.runId, status: isPaused ? "interrupted" : "running" });
      }
      if (mayRead && body.stream) return streamEvents(host, res, run);
      whileOpen(res, run);
      return reply();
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

function streamEvents(host: Host, res: Response, run: Subscription): Promise<undefined> {
  return streamRun(res, run, nativeFraming(host.logger));
}
