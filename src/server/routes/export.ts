import { setImmediate as nextTurn } from "node:timers/promises";
import { exportQuery } from "../requests.ts";
import { type Route, route } from "../route.ts";
import { drained } from "../send.ts";

const FORMATS = {
  json: { type: "application/json", file: "recording.json" },
  markdown: { type: "text/markdown", file: "timeline.md" },
};

export const exportRoutes: Route[] = [
  route("get", "/api/v1/threads/:id/export", {
    summary: "A thread as a recording that can be replayed, or as a timeline. Secrets are hidden.",
    query: exportQuery,
    produces: Object.values(FORMATS).map(({ type }) => type),
    async handle({ host, caller, param, query: { format }, res }) {
      const { exportThread } = await import("../../recordings/export.ts");
      const pieces = await exportThread(host, caller, param("id"), format);
      const { type, file } = FORMATS[format];
      res.writeHead(200, {
        "content-type": `${type}; charset=utf-8`,
        "content-disposition": `attachment; filename="${file}"`,
      });
      for await (const piece of pieces) {
        if (res.destroyed) return;
        res.write(piece);
        await drained(res);
        // SQLite answers at once, so without this a long thread would keep every other request waiting.
        await nextTurn();
      }
      res.end();
    },
  }),
];
