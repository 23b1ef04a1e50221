// The least HTTP service that a library needs around it in order to answer as Belay does.
import { randomUUID } from "node:crypto";
import http from "node:http";
import { json } from "node:stream/consumers";

export const PROMPT = "Check with a tool, then answer.";

/** Serves `chat({ threadId, message, say })`, which passes each piece of the answer to `say` and stores the thread. */
export function serve(chat) {
  const server = http.createServer(async (req, res) => {
    const { threadId = randomUUID(), message } = await json(req);
    const send = (event, data) => res.write(`event: ${event}\ndata: ${JSON.stringify(data)}\n\n`);
    res.writeHead(200, { "content-type": "text/event-stream" });
    await chat({ threadId, message, say: (text) => send("text.delta", { text }) }).then(
      () => send("run.finished", { threadId, status: "completed" }),
      (error) => send("error", { message: String(error) }),
    );
    res.end();
  });
  server.listen(0, "127.0.0.1", () => console.log(`listening on http://127.0.0.1:${server.address().port}`));
}
