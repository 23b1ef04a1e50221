// Serves the project in the folder given as the argument over stdio, from the built package.
import { assemble } from "../../dist/belay.js";
import { LOCAL_IDENTITY } from "../../dist/core/context.js";
import { serveExpertsOverStdio } from "../../dist/server/mcp/stdio.js";

const { belay, host } = await assemble({ dir: process.argv[2], env: {}, logLevel: "silent" });
const { closed } = await serveExpertsOverStdio(host, LOCAL_IDENTITY);
await closed;
await belay.close();
