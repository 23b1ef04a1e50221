// Writes schemas/ from the zod schemas in src/. Run it after changing a setting.
import fs from "node:fs";
import { createJiti } from "jiti";

const { editorSchemas } = await createJiti(import.meta.url).import("../src/config/editor-schemas.ts");
const folder = new URL("../schemas/", import.meta.url);

fs.mkdirSync(folder, { recursive: true });
for (const [name, schema] of Object.entries(editorSchemas())) {
  fs.writeFileSync(new URL(name, folder), `${JSON.stringify(schema, null, 2)}\n`);
}
