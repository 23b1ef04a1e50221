import type { Image } from "../../core/message.ts";

/** In OpenAI's APIs a result holds only text, so its images follow in a user message, each after this caption. */
export const IMAGE_CAPTION = "An image from the tool results above:";

export function dataUrl({ mimeType, base64 }: Image): string {
  return `data:${mimeType};base64,${base64}`;
}
