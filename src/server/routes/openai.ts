import { z } from "zod";
import { BelayError, messageOf } from "../../core/errors.ts";
import type { ExpertSummary } from "../../core/expert.ts";
import type { Caller } from "../../host/access.ts";
import type { Host } from "../../host/host.ts";
import { streamRun, whileOpen } from "../event-stream.ts";
import { Completion } from "../openai/completion.ts";
import { failureOf, openAiError } from "../openai/errors.ts";
import { clientMessage, threadFrom } from "../openai/history.ts";
import type { Replies } from "../replies.ts";
import { addressOf } from "../reply-text.ts";
import { type Route, route } from "../route.ts";
import { sendJson } from "../send.ts";

const STARTED = Math.floor(performance.timeOrigin / 1000);
/** Each message is stored by itself, at a cost that does not depend on how short it is. */
const MAX_MESSAGES = 10_000;

const completionBody = z
  .looseObject({
    model: z.string().describe("An expert's name."),
    messages: z.array(clientMessage).min(1).max(MAX_MESSAGES, `may be ${MAX_MESSAGES} at most; leave out the oldest`),
    stream: z.boolean().nullish(),
    stream_options: z.looseObject({ include_usage: z.boolean().nullish() }).nullish(),
  })
  .describe("Other fields are accepted and ignored: the expert has its own tools and model settings.");

export const openAiRoutes: Route[] = [
  route("get", "/v1/models", {
    summary: "Your experts, as OpenAI models.",
    reply: "OpenAiModelList",
    handle: ({ host, caller }) => ({ object: "list" as const, data: host.experts.list(caller).map(asModel) }),
  }),
  route("get", "/v1/models/:name", {
    summary: "An expert, as an OpenAI model.",
    reply: "OpenAiModel",
    handle: ({ host, caller, param }) => findModel(host, caller, param("name")),
  }),
  route("post", "/v1/chat/completions", {
    summary: "Run an expert on the history that you send, in a new thread.",
    body: completionBody,
    headers: { "Idempotency-Key": "A repeat gets the first request's run." },
    reply: "OpenAiCompletion",
    produces: ["text/event-stream"],
    async handle({ host, caller, body, req, res }) {
      const { id: expert } = findModel(host, caller, body.model);
      const { messages, gaps } = threadFrom(body.messages);
      const idempotencyKey = req.get("idempotency-key");
      const run = await host.chats.start(caller, expert, { message: messages, idempotencyKey });
      // OpenAI's SDKs repeat a request that fails. From here on, that would be a second run, with its writes.
      res.setHeader("x-should-retry", "false").setHeader("x-run-id", run.runId);

      const completion = new Completion(run.runId, expert, gaps, addressOf(req, host.config));
      const includeUsage = body.stream_options?.include_usage ?? false;
      if (body.stream) return streamRun(res, run, completion.framing(includeUsage, host.logger));
      const reply = await whileOpen(res, run).reply();
      const failure = failureOf(reply);
      return failure ? sendJson(res, failure.status, openAiError(failure)) : completion.whole(reply);
    },
  }),
];

function asModel({ name, description }: Pick<ExpertSummary, "name" | "description">): Replies["OpenAiModel"] {
  return { id: name, object: "model", created: STARTED, owned_by: "belay", description };
}

function findModel(host: Host, caller: Caller, name: string): Replies["OpenAiModel"] {
  try {
    return asModel(host.experts.find(caller, name).expert);
  } catch (error) {
    throw new BelayError("not_found", messageOf(error), { details: { field: "model" } });
  }
}
