import { IMAGE_TYPES } from "../../util/image-type.ts";
import { type Route, route } from "../route.ts";

export const attachmentRoutes: Route[] = [
  route("get", "/api/v1/threads/:id/attachments/:attachmentId", {
    summary: "Download an attachment. A text comes as it was stored: in UTF-8, after any redaction.",
    produces: ["text/plain", ...IMAGE_TYPES],
    async handle({ host, caller, param, res }) {
      const { name, text = "", images } = await host.threads.attachment(caller, param("id"), param("attachmentId"));
      const image = images?.find(({ mimeType }) => IMAGE_TYPES.includes(mimeType));
      // Whatever type the sender claimed, a browser must never run the file as a page or a script of this origin.
      res.attachment(name).setHeader("content-type", image?.mimeType ?? "text/plain; charset=utf-8");
      res.setHeader("content-security-policy", "default-src 'none'; sandbox");
      res.end(image ? Buffer.from(image.base64, "base64") : text);
    },
  }),
];
