import { z } from "zod";
import type { JsonObject } from "../util/json.ts";
import { manifest } from "../util/manifest.ts";
import { compileSchema } from "../util/schema.ts";
import { isOpenAiPath } from "./openai/errors.ts";
import { type Replies, replies } from "./replies.ts";
import type { Route } from "./route.ts";

const PARAMETER = /:(\w+)/g;

const uri = (name: string): string => `#/components/schemas/${name}`;
const content = (type: string, name: keyof Replies): JsonObject => ({ [type]: { schema: { $ref: uri(name) } } });

/** The OpenAPI 3.1 description of `routes`, made from the same schemas that validate their requests. */
export function describeApi(routes: readonly Route[]): Replies["OpenApi"] {
  const paths: Record<string, JsonObject> = {};
  for (const route of routes) {
    const path = route.path.replace(PARAMETER, "{$1}");
    paths[path] = { ...paths[path], [route.method]: operationOf(route) };
  }
  const bearer = { type: "http", scheme: "bearer", description: "An API key or an OIDC token, if auth is configured." };
  return {
    openapi: "3.1.0",
    info: { title: "Belay", version: manifest.version },
    security: [{ bearer: [] }],
    paths,
    components: { securitySchemes: { bearer }, schemas: replySchemas() },
  };
}

function operationOf(route: Route): JsonObject {
  const { method, path, summary, body, reply, accepted, produces = [] } = route;
  const words = path.replace("/api/v1", "").replace(PARAMETER, "by-$1").match(/\w+/g) ?? ["root"];
  const success = {
    ...(reply && content("application/json", reply)),
    ...Object.fromEntries(produces.map((type) => [type, {}])),
  };
  const failure = isOpenAiPath(path)
    ? content("application/json", "OpenAiError")
    : content("application/problem+json", "Problem");
  return {
    operationId: method + words.map((word) => word.charAt(0).toUpperCase() + word.slice(1)).join(""),
    summary,
    ...(route.public && { security: [] }),
    parameters: parametersOf(route),
    requestBody: body && {
      required: !body.safeParse({}).success,
      content: { "application/json": { schema: compileSchema(body).json } },
    },
    responses: {
      ...(method === "delete" && { 204: { description: "Deleted." } }),
      ...(method !== "delete" && (reply || !accepted) && { 200: { description: "OK.", content: success } }),
      ...(accepted && { 202: { description: accepted.meaning, content: content("application/json", accepted.reply) } }),
      default: { description: "An error.", content: failure },
    },
  };
}

function parametersOf({ path, query, headers = {} }: Route): JsonObject[] {
  const schema = { type: "string" };
  const { properties = {}, required = [] } = query ? z.toJSONSchema(query, { io: "input" }) : {};
  return [
    ...Array.from(path.matchAll(PARAMETER), ([, name]) => ({ name, in: "path", required: true, schema })),
    ...Object.entries(properties).map(([name, own]) => ({
      name,
      in: "query",
      required: required.includes(name),
      schema: own,
    })),
    ...Object.entries(headers).map(([name, description]) => ({ name, in: "header", description, schema })),
  ];
}

/** Read as input, which leaves objects open: a later release may add fields. */
function replySchemas(): JsonObject {
  const registry = z.registry<{ id: string }>();
  for (const [id, schema] of Object.entries(replies)) registry.add(schema, { id });
  const { schemas } = z.toJSONSchema(registry, { uri, io: "input", unrepresentable: "any" });
  return Object.fromEntries(
    Object.entries(schemas).map(([name, { $schema: _dialect, $id: _id, ...json }]) => [name, json]),
  );
}
