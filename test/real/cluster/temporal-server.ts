import { loadSdk, placesFor } from "../../../src/cluster/sdk.ts";
import { findProgram, freePort, startProcess } from "../components.ts";

/** Temporal's development server on loopback. It keeps its state in memory, so a restart loses all of it. */
export async function startTemporal() {
  const install = "micromamba create -p DIR -c conda-forge temporalio-cli";
  const program = findProgram("temporal", { setting: "BELAY_TEST_TEMPORAL", install });
  const sdk = loadSdk(placesFor("."));
  const port = await freePort();
  const address = `127.0.0.1:${port}`;
  const launch = () =>
    startProcess(program, ["server", "start-dev", "--ip", "127.0.0.1", "--port", String(port), "--headless"], {
      env: { TEMPORAL_VERSION_CHECK_DISABLED: "1" },
      ready: /Server: +\S+:\d+/,
    });
  let server = await launch();
  const connection = sdk.client.Connection.lazy({ address });
  return {
    address,
    get pid() {
      return server.pid;
    },
    client: new sdk.client.Client({ connection }),
    async restart(meanwhile?: () => unknown) {
      await server.stop("SIGKILL");
      try {
        await meanwhile?.();
      } finally {
        server = await launch();
      }
    },
    async stop() {
      await Promise.all([connection.close(), server.stop("SIGKILL")]);
    },
  };
}
