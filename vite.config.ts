import { defineConfig } from "vite";

/** The web console. `npx vite` serves it with live reload, against a service on the default port. */
export default defineConfig({
  root: "src/console",
  // Relative addresses let a proxy put the service under any path.
  base: "./",
  build: {
    outDir: "../../dist/console",
    emptyOutDir: true,
    // The page's policy refuses data: addresses.
    assetsInlineLimit: 0,
    // One script on purpose: a page that is open during an outage or an upgrade has nothing left to load.
    chunkSizeWarningLimit: 800,
    modulePreload: false,
    reportCompressedSize: false,
    // SWR says "use client", which means something only to a server that renders React.
    rolldownOptions: { checks: { moduleLevelDirective: false } },
    license: { fileName: "licenses.md" },
  },
  server: { proxy: { "/api/v1": { target: "http://127.0.0.1:8787" } } },
});
