import { BelayError } from "../../core/errors.ts";
import type { TriggerRequest } from "../../host/on-call.ts";
import { bearerTokenOf } from "../authenticate.ts";
import { decodeBody, parsed } from "../body.ts";
import { readBytes } from "../read-body.ts";
import { noticesQuery, triggersQuery } from "../requests.ts";
import { type Route, route } from "../route.ts";
import { sendJson } from "../send.ts";

/** One request from Alertmanager can hold thousands of alerts, and it does not send a refused request again. */
const MAX_VALUES = 1_000_000;

export const triggerRoutes: Route[] = [
  route("post", "/api/v1/triggers/:name", {
    public: true,
    summary: "Send alerts to a trigger, as JSON in its sender's format.",
    headers: {
      Authorization: "The trigger's secret as a bearer token, unless the request is signed with it.",
      "Idempotency-Key": "Marks a repeat, for a trigger of the type webhook.",
    },
    accepted: { reply: "Acknowledgement", meaning: "What came of the alerts is on disk." },
    async handle({ host, param, req, res }) {
      const { limits } = host.config;
      const read: TriggerRequest["read"] = async () => {
        // Any content type is taken, because only someone with the secret can get this far.
        const bytes = await readBytes(req, res, limits);
        if (bytes.length === 0) throw new BelayError("invalid_request", "the body is empty; send the alerts as JSON");
        return { bytes, json: (schema) => parsed(schema, decodeBody(bytes, { ...limits, maxValues: MAX_VALUES })) };
      };
      const request = { token: bearerTokenOf(req), header: (name: string) => req.get(name), read };
      sendJson(res, 202, await host.onCall.receive(param("name"), request));
    },
  }),
  route("get", "/api/v1/triggers", {
    summary: "Your tenant's triggers, and what they received, newest first. For operators and admins.",
    query: triggersQuery,
    reply: "TriggerPage",
    async handle({ host, caller, query }) {
      const { triggers, items, nextCursor } = await host.onCall.listTriggers(caller, query);
      return { triggers, receipts: items, nextCursor };
    },
  }),
  route("get", "/api/v1/notices", {
    summary: "Your tenant's notifiers, and their notices, newest first. For operators and admins.",
    query: noticesQuery,
    reply: "NoticePage",
    async handle({ host, caller, query }) {
      const { notifiers, items, nextCursor } = await host.onCall.listNotices(caller, query);
      return { notifiers, notices: items, nextCursor };
    },
  }),
  route("post", "/api/v1/notices/:id/retry", {
    summary: "Try a notice that has failed again now. For operators and admins.",
    reply: "Notice",
    handle: ({ host, caller, param }) => host.onCall.retryNotice(caller, param("id")),
  }),
];
