import { z } from "zod";
import type { JsonObject } from "../util/json.ts";
import { PATH_CHOICE } from "./choice.ts";
import { expertDefinitionSchema } from "./expert-file.ts";
import { writtenEntrySchema } from "./server-entry.ts";
import { configSchema } from "./settings.ts";

/** For each ready-made tool, pattern or middleware, the schema of what may follow its name. */
type Choices = Record<string, { schema: z.ZodType }>;

/** The content of `schemas/`, by file name. They describe Belay's own form, and so are stricter than its reader. */
export function editorSchemas(tools: Choices, patterns: Choices, middleware: Choices): Record<string, JsonObject> {
  const $schema = z.string().optional();
  const servers = z.looseObject({ $schema, mcpServers: z.record(z.string(), writtenEntrySchema) });
  const { shape } = expertDefinitionSchema;
  const middlewareList = ({ description }: z.ZodType): z.ZodType =>
    z
      .array(z.union([oneOf(middleware), z.string().regex(PATH_CHOICE)]))
      .optional()
      .meta({ description });
  const config = configSchema.extend({ middleware: middlewareList(configSchema.shape.middleware), $schema });
  const expert = expertDefinitionSchema.extend({
    tools: z.array(oneOf(tools)).optional().meta({ description: shape.tools.description }),
    pattern: oneOf(patterns).optional().meta({ description: shape.pattern.description }),
    middleware: middlewareList(shape.middleware),
    $schema,
  });
  return {
    "belay.schema.json": forEditors("belay.yaml", config),
    "expert.schema.json": forEditors("A Belay expert", expert),
    "mcp-config.schema.json": forEditors("MCP servers for Belay", servers),
  };
}

/** `name: settings`, or the name alone if no setting is required. */
function oneOf(choices: Choices): z.ZodType {
  const bare = Object.keys(choices).filter((name) => choices[name]?.schema.safeParse({}).success);
  const shape = Object.entries(choices).map(([name, { schema }]) => [
    name,
    bare.includes(name) ? schema.nullish() : schema.optional(),
  ]);
  return z.union([
    z.enum(bare),
    z.strictObject(Object.fromEntries(shape)).meta({ minProperties: 1, maxProperties: 1 }),
  ]);
}

function forEditors(title: string, schema: z.ZodType): JsonObject {
  const json = z.toJSONSchema(schema, { io: "input", target: "draft-7", unrepresentable: "any" });
  return { title, ...JSON.parse(JSON.stringify(json), allowVariables) };
}

/** Lets a `${VARIABLE}` stand wherever plain text would be refused. */
function allowVariables(_key: string, node: JsonObject | null): unknown {
  if (typeof node?.type !== "string") return node;
  const { description, default: byDefault, ...rule } = node;
  const isNarrow = /^(number|integer|boolean)$/.test(node.type) || ["enum", "format", "pattern"].some((k) => k in node);
  if (!isNarrow && Number(node.minLength ?? 0) <= 1) return node;
  if (rule.maximum === Number.MAX_SAFE_INTEGER) delete rule.maximum;
  return { description, default: byDefault, anyOf: [rule, { type: "string", pattern: "\\$\\{" }] };
}
