import { InMemoryTransport, type Transport as SdkTransport } from "@modelcontextprotocol/client";
import { Failure } from "../failure.ts";
import type { ServerEntry } from "../settings.ts";
import type { OpenTransport } from "./transport.ts";

/** Makes a fresh instance of the bundled server that an entry names. */
export type BuiltinFactory = (entry: ServerEntry) => Promise<{
  connect(transport: SdkTransport): Promise<void>;
  close(): Promise<void>;
}>;

/** A transport to a server that runs in this process. */
export function inProcess(builtin: BuiltinFactory | undefined): OpenTransport {
  return async ({ entry }, events) => {
    if (!builtin)
      throw new Failure(
        "refused",
        `is bundled with the service: without that, run "belay ops ${entry.builtin}" as its command`,
      );
    const server = await builtin(entry);
    const [near, far] = InMemoryTransport.createLinkedPair();
    near.onmessage = (message) => events.message(message);
    near.onclose = () => events.closed(new Failure("cut", "has shut down"));
    await server.connect(far);
    return { send: (message) => near.send(message), close: () => server.close() };
  };
}
