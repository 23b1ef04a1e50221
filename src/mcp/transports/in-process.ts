import { InMemoryTransport } from "@modelcontextprotocol/client";
import { Failure } from "../failure.ts";
import type { OpenTransport } from "./transport.ts";

/** Runs a bundled server in this process. */
export const openInProcess: OpenTransport = async ({ entry, builtin }, events) => {
  if (!builtin) {
    const command = `belay ops ${entry.builtin}`;
    throw new Failure("refused", `is bundled with the service: without that, run "${command}" as its command`);
  }
  const server = await builtin(entry);
  const [near, far] = InMemoryTransport.createLinkedPair();
  near.onmessage = (message) => events.message(message);
  near.onclose = () => events.closed(new Failure("cut", "has shut down"));
  await server.connect(far);
  return { send: (message) => near.send(message), close: () => server.close() };
};
