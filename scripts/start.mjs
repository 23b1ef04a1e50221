// `npm start`: sets up, then serves in this same process, so that signals reach the service.
import "./set-up.mjs";

process.argv.splice(2, 0, "serve");
await import("../dist/cli/main.js");
