import { isUtf8 } from "node:buffer";
import { isDeepStrictEqual } from "node:util";
import { z } from "zod";
import { BelayError } from "../core/errors.ts";
import type { Image } from "../core/message.ts";
import { OUTCOME_UNKNOWN, PARTIAL, type ToolResult } from "../core/tool.ts";
import { isObject, type JsonObject, parseJson } from "../util/json.ts";
import { encodeJson } from "../util/json-text.ts";
import { abridge, mentions } from "../util/text.ts";

const TEXTUAL = /^text\/|[/+](json|xml|yaml)\b/;
/** The names under which servers put a result that is not an object, since structured content has to be one. */
const WRAPPERS = ["result", "content"];
const MAX_PARTIAL_LENGTH = 1000;

const optionalText = z.string().nullish();
const resource = z.looseObject({ uri: optionalText, mimeType: optionalText, text: optionalText, blob: optionalText });
const contentBlock = z.looseObject({
  type: z.enum(["text", "image", "audio", "resource", "resource_link"]),
  text: optionalText,
  data: optionalText,
  mimeType: optionalText,
  uri: optionalText,
  name: optionalText,
  title: optionalText,
  description: optionalText,
  resource: resource.nullish(),
});

type Block = z.infer<typeof contentBlock>;

/** Converts an MCP result for the model and the caller. Base64 appears only in `images`. */
export function toToolResult(result: JsonObject): ToolResult {
  const { content, structuredContent: structured, isError, _meta, resultType: _type, ...unknown } = result;
  const blocks = [content ?? []].flat().map(toBlock);
  const lines = structured == null ? linesOf(blocks) : linesWith(structured, blocks);
  if (lines.length === 0 && Object.keys(unknown).length > 0) lines.push(encodeJson(unknown));
  if (isError && isObject(_meta) && _meta[OUTCOME_UNKNOWN] === true)
    throw new BelayError("tool_may_have_run", lines.join("\n"));
  const lacking = !isError && isObject(_meta) && _meta[PARTIAL];
  const partial = typeof lacking === "string" && abridge(lacking, MAX_PARTIAL_LENGTH);
  if (partial && !lines.some((line) => mentions(line, partial))) lines.unshift(`This result is partial: ${partial}`);
  const others = blocks.filter((block) => block.type !== "text");
  const images = others.flatMap(imageOf);
  const data = structured ?? (others.length > 0 ? others.map(withoutBytes) : undefined);
  return {
    text:
      lines.join("\n") ||
      (isError ? "The tool reported an error, and gave no details." : "The call succeeded, and returned nothing."),
    ...(data !== undefined && { data }),
    ...(partial && { partial }),
    ...(images.length > 0 && { images }),
    ...(isError ? { outcome: "error" } : {}),
  };
}

/** An item that is not one of MCP's blocks is shown whole, as text. */
function toBlock(item: unknown): Block {
  const block = contentBlock.safeParse(item).data;
  if (block && (block.type !== "text" || block.text != null)) return block;
  return { type: "text", text: typeof item === "string" ? item : encodeJson(item) };
}

function linesOf(blocks: readonly Block[]): string[] {
  return blocks.map(textOf).filter((line) => line.trim());
}

/** Gives the blocks and the structured content. If one only repeats the other, it is left out. */
function linesWith(structured: unknown, blocks: readonly Block[]): string[] {
  const json = encodeJson(structured);
  const texts = linesOf(blocks.filter(({ type }) => type === "text"));
  // A bare value such as 0 may occur in a text by chance, so only an object or a list counts as quoted there.
  const isQuoted = /^[{[]/.test(json) && texts.some((text) => json === "{}" || text.includes(json));
  if (isQuoted || repeatsData(texts, structured)) return linesOf(blocks);
  const fields: unknown[] = isObject(structured) ? Object.values(structured) : [];
  return [...linesOf(blocks).filter((line) => !fields.includes(line)), json];
}

/** Whether the texts are `structured` in another layout, or the value that it wraps, perhaps with one text for each item. */
function repeatsData(texts: readonly string[], structured: unknown): boolean {
  const says = (text: string, value: unknown): boolean => text === value || isDeepStrictEqual(parseJson(text), value);
  const [only, ...more] = isObject(structured) ? Object.entries(structured) : [];
  const value = only && more.length === 0 && WRAPPERS.includes(only[0]) ? only[1] : structured;
  if (texts.some((text) => says(text, value) || (value !== structured && says(text, structured)))) return true;
  if (!Array.isArray(value) || texts.length === 0 || value.length !== texts.length) return false;
  return texts.every((text, at) => says(text, value[at]));
}

function textOf(block: Block): string {
  const { type, text, resource } = block;
  if (type === "text") return text ?? "";
  const embedded = resource && (resource.text ?? decoded(resource));
  if (embedded != null) return `[resource: ${resource?.uri}]\n${embedded}`;
  const bytes = bytesOf(block) ?? block.size;
  const { uri, mimeType } = resource ?? block;
  const facts = [block.name, block.title, uri, mimeType, block.description, text, bytes != null && `${bytes} bytes`];
  return facts.some(Boolean) ? `[${type}: ${facts.filter(Boolean).join(", ")}]` : encodeJson(block);
}

/** The text of a resource that was sent as bytes, if its type says that it is text. */
function decoded({ blob, mimeType }: z.infer<typeof resource>): string | undefined {
  const bytes = blob && TEXTUAL.test(mimeType ?? "") && Buffer.from(blob, "base64");
  return bytes && isUtf8(bytes) ? bytes.toString() : undefined;
}

function imageOf({ data, mimeType, resource }: Block): Image[] {
  const [base64, type] = resource ? [resource.blob, resource.mimeType] : [data, mimeType];
  return base64 && type?.startsWith("image/") ? [{ mimeType: type, base64 }] : [];
}

function bytesOf({ data, resource }: Block): number | undefined {
  const base64 = data ?? resource?.blob;
  return base64 == null ? undefined : Buffer.byteLength(base64, "base64");
}

function withoutBytes(block: Block): JsonObject {
  const { data: _data, resource, ...rest } = block;
  const { blob: _blob, ...described } = resource ?? {};
  const bytes = bytesOf(block);
  return { ...rest, ...(resource && { resource: described }), ...(bytes !== undefined && { bytes }) };
}
