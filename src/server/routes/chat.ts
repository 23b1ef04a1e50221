import type { Response } from "express";
import { badField } from "../../core/errors.ts";
import type { Host, Subscription } from "../../host/host.ts";
import { statusOnly } from "../../host/questions.ts";
import { nativeFraming, streamRun, whileOpen } from "../event-stream.ts";
import { cancelBody, chatBody, resumeBody } from "../requests.ts";
import { type Route, route } from "../route.ts";
import { sendJson } from "../send.ts";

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
    body: cancelBody,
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
