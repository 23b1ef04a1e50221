import { isObject, type JsonObject } from "../util/json.ts";
import { encodeJson } from "../util/json-text.ts";
import { errorReplyIn } from "./failure.ts";

/** The tool that Belay adds to a server that has resources, in the form in which a server lists its own. */
export const RESOURCE_READER = {
  name: "read_resource",
  description:
    "Reads one of this server's resources by its URI, such as that of a resource_link in a result. " +
    "With no uri, lists the resources and the templates for further URIs.",
  inputSchema: {
    type: "object" as const,
    properties: {
      uri: { type: "string" },
      cursor: { type: "string", description: "The nextCursor of an earlier list, for its next page." },
    },
  },
  annotations: { readOnlyHint: true },
};

const MAX_TEMPLATE_PAGES = 10;

type Request = (method: string, params: JsonObject) => Promise<JsonObject>;

/** Runs that tool, and gives what a server's own tool would. Only the server is asked, whatever the URI names. */
export async function readResource({ uri, cursor }: JsonObject, request: Request): Promise<JsonObject> {
  try {
    if (!uri) return { content: [{ type: "text", text: encodeJson(await list(cursor, request)) }] };
    const result = await request("resources/read", { uri });
    if (result.resultType === "input_required") return result;
    return { content: objectsIn(result.contents).map((resource) => ({ type: "resource", resource })) };
  } catch (error) {
    const reply = errorReplyIn(error);
    if (!reply) throw error;
    return { isError: true, content: [{ type: "text", text: reply.message }] };
  }
}

async function list(cursor: unknown, request: Request): Promise<JsonObject> {
  const { resources, nextCursor } = await request("resources/list", cursor ? { cursor } : {});
  const page = { resources: objectsIn(resources).map(described), nextCursor };
  return cursor ? page : { ...page, templates: (await templatesOf(request)).map(described) };
}

/** A server with no templates often does not know the method. */
async function templatesOf(request: Request): Promise<JsonObject[]> {
  const templates: JsonObject[] = [];
  try {
    for (let pages = 0, cursor: unknown; pages === 0 || (cursor && pages < MAX_TEMPLATE_PAGES); pages++) {
      const page = await request("resources/templates/list", cursor ? { cursor } : {});
      templates.push(...objectsIn(page.resourceTemplates));
      cursor = page.nextCursor;
    }
  } catch (error) {
    if (!errorReplyIn(error)) throw error;
  }
  return templates;
}

/** Leaves out what is of no use to a model, such as icons. */
function described({ uri, uriTemplate, name, title, description, mimeType, size }: JsonObject): JsonObject {
  return { uri, uriTemplate, name, title, description, mimeType, size };
}

function objectsIn(value: unknown): JsonObject[] {
  return Array.isArray(value) ? value.filter(isObject) : [];
}
