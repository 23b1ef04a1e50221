// Writes schemas/ from the zod schemas in src/. Run it after changing a setting.
import fs from "node:fs";
import { createJiti } from "jiti";

const jiti = createJiti(import.meta.url);
const { editorSchemas } = await jiti.import("../src/config/editor-schemas.ts");
const { TOOLS } = await jiti.import("../src/host/yaml-tools.ts");
const { PATTERNS } = await jiti.import("../src/host/yaml-patterns.ts");
const { MIDDLEWARE } = await jiti.import("../src/host/yaml-middleware.ts");
const folder = new URL("../schemas/", import.meta.url);

fs.mkdirSync(folder, { recursive: true });
for (const [name, schema] of Object.entries(editorSchemas(TOOLS, PATTERNS, MIDDLEWARE))) {
  fs.writeFileSync(new URL(name, folder), `${JSON.stringify(schema, null, 2)}\n`);
}
