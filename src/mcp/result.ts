import { z } from "zod";
import { BelayError } from "../core/errors.ts";
import { isObject, type JsonObject } from "../core/json.ts";
import type { Image } from "../core/message.ts";
import { OUTCOME_UNKNOWN, type ToolResult } from "../core/tool.ts";

const words = z.string().optional().catch(undefined);
const resource = z.looseObject({ uri: words, mimeType: words, text: words, blob: words });
const contentBlock = z.looseObject({
  type: words,
  text: words,
  data: words,
  mimeType: words,
  uri: words,
  name: words,
  description: words,
  resource: resource.optional().catch(undefined),
});

type Block = z.infer<typeof contentBlock>;

/** An MCP result for the model and the caller. Base64 appears only in `images`. */
export function toToolResult({ content, structuredContent: structured, isError, _meta }: JsonObject): ToolResult {
  const blocks = [content ?? []].flat().map(toBlock);
  const lines = blocks.map(textOf).filter((line) => line.trim());
  if (isError && isObject(_meta) && _meta[OUTCOME_UNKNOWN] === true)
    throw new BelayError("tool_may_have_run", lines.join("\n"));
  const others = blocks.filter((block) => block.type !== "text");
  const images = others.flatMap(imageOf);
  const hasText = blocks.some((block) => block.type === "text" && block.text?.trim());
  if (structured != null && !hasText) lines.unshift(JSON.stringify(structured));
  const data = structured ?? (others.length > 0 ? others.map(withoutBytes) : undefined);
  return {
    text:
      lines.join("\n") ||
      (isError ? "The tool reported an error, and gave no details." : "The call succeeded, and returned nothing."),
    ...(data !== undefined && { data }),
    ...(images.length > 0 && { images }),
    ...(isError ? { outcome: "error" } : {}),
  };
}

function toBlock(item: unknown): Block {
  const block = contentBlock.safeParse(item).data;
  if (block && (block.type !== "text" || block.text !== undefined)) return block;
  return { type: "text", text: typeof item === "string" ? item : JSON.stringify(item) };
}

function textOf(block: Block): string {
  const { type, text, resource } = block;
  if (type === "text") return text ?? "";
  if (resource?.text !== undefined) return `[resource: ${resource.uri}]\n${resource.text}`;
  const bytes = bytesOf(block);
  const { uri, mimeType } = resource ?? block;
  const facts = [block.name, uri, mimeType, block.description, bytes !== undefined && `${bytes} bytes`].filter(Boolean);
  return facts.length > 0 ? `[${type ?? "content"}: ${facts.join(", ")}]` : (text ?? JSON.stringify(block));
}

function imageOf({ data, mimeType, resource }: Block): Image[] {
  const [base64, type] = resource ? [resource.blob, resource.mimeType] : [data, mimeType];
  return base64 && type?.startsWith("image/") ? [{ mimeType: type, base64 }] : [];
}

function bytesOf({ data, resource }: Block): number | undefined {
  const base64 = data ?? resource?.blob;
  return base64 === undefined ? undefined : Buffer.byteLength(base64, "base64");
}

function withoutBytes(block: Block): JsonObject {
  const { data: _data, resource, ...rest } = block;
  const { blob: _blob, ...described } = resource ?? {};
  const bytes = bytesOf(block);
  return { ...rest, ...(resource && { resource: described }), ...(bytes !== undefined && { bytes }) };
}
