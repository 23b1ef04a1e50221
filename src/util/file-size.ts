/** A client reads no larger file, whatever the service allows, since its base64 must fit in one string. */
export const MAX_FILE_BYTES = 256 * 1024 * 1024;

/** `512 B`, `3.4 MB`. */
export function formatBytes(bytes: number): string {
  if (bytes < 1024) return `${bytes} B`;
  const [size, unit] = bytes < 1024 * 1024 ? [bytes / 1024, "KB"] : [bytes / 1024 / 1024, "MB"];
  return `${Number(size.toFixed(1))} ${unit}`;
}
