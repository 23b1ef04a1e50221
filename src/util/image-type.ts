const IMAGES: [mimeType: string, startsWithHex: RegExp][] = [
  ["image/png", /^89504e470d0a1a0a/],
  ["image/jpeg", /^ffd8ff/],
  ["image/gif", /^474946383[79]61/],
  ["image/webp", /^52494646.{8}57454250/],
];

/** The types of image that models take. */
export const IMAGE_TYPES: readonly string[] = IMAGES.map(([mimeType]) => mimeType);

/** Which of `IMAGE_TYPES` a file is, by its first bytes. */
export function imageTypeOf(start: Buffer): string | undefined {
  const hex = start.toString("hex", 0, 12);
  return IMAGES.find(([, magic]) => magic.test(hex))?.[0];
}
