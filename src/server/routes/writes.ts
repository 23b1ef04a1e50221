import { settleBody, writesQuery } from "../requests.ts";
import { type Route, route } from "../route.ts";

export const writeRoutes: Route[] = [
  route("get", "/api/v1/writes", {
    summary: "The record of writes, newest first.",
    query: writesQuery,
    headers: { Accept: "With text/csv, all writes that match come as one file, unless a limit is given." },
    reply: "WritePage",
    produces: ["text/csv"],
    async handle({ host, caller, query, req, res }) {
      if (req.accepts("json", "csv") === "csv") {
        const { sendWritesAsCsv } = await import("../writes-csv.ts");
        const onePage = req.query.limit !== undefined;
        return sendWritesAsCsv(res, (next) => host.writes.list(caller, { ...query, ...next }), onePage);
      }
      const { items, nextCursor } = await host.writes.list(caller, query);
      return { writes: items, nextCursor };
    },
  }),
  route("post", "/api/v1/writes/:id/settle", {
    summary: "Say what became of a write whose outcome is unknown. Nothing is sent.",
    body: settleBody,
    reply: "Write",
    handle: ({ host, caller, param, body }) => host.writes.settle(caller, param("id"), body),
  }),
];
