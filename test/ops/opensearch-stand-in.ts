import { listen } from "../listen.ts";
import { opsClient } from "./client.ts";

export const json =
  (body, status = 200) =>
  (response) =>
    response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(body));

/** The server, pointed at a stand-in that treats every request with `respond`. */
export async function against(respond, settings = (host) => ({ OPENSEARCH_URL: `http://${host}` })) {
  const requests = [];
  const { http: server, port } = await listen((request, response) => {
    requests.push(request);
    respond(response, request);
  });
  const env = settings(`127.0.0.1:${port}`);
  return { server, requests, ...(await opsClient("opensearch", { env })) };
}
