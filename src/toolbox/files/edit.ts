import type { Folder } from "./folder.ts";

/** The most that a file may have to be edited, or be given by a write or an edit. */
export const MAX_WRITE_BYTES = 5 * 1024 * 1024;

interface Edit {
  path: string;
  old_string: string;
  new_string: string;
  replace_all: boolean;
}

/** Replaces exact text, and leaves every other byte as it was. Gives the number of places. */
export async function editFile(folder: Folder, { path, old_string, new_string, replace_all }: Edit): Promise<number> {
  const text = await folder.read(path, async (file, { size }) => {
    if (size > MAX_WRITE_BYTES)
      throw new Error(`"${path}" is too large to edit: the limit is ${MAX_WRITE_BYTES} bytes`);
    const bytes = await file.readFile();
    const decoded = bytes.toString();
    if (!Buffer.from(decoded).equals(bytes)) throw new Error(`"${path}" is not UTF-8 text, so an edit would damage it`);
    return decoded;
  });
  // The model was shown the lines without their ends.
  const hasCrlf = text.includes("\r\n") && !/(?<!\r)\n/.test(text);
  const asInFile = (given: string): string => (hasCrlf ? given.replace(/\r?\n/g, "\r\n") : given);
  const kept = text.split(asInFile(old_string));
  const places = kept.length - 1;
  if (places === 0) throw new Error(`old_string is not in "${path}"; read the file, and copy the text exactly`);
  if (places > 1 && !replace_all) {
    throw new Error(`old_string is in "${path}" ${places} times; add the text around it, or set replace_all`);
  }
  if (Buffer.byteLength(kept.join("")) + places * Buffer.byteLength(asInFile(new_string)) > MAX_WRITE_BYTES) {
    throw new Error(`the edit would make "${path}" larger than ${MAX_WRITE_BYTES} bytes`);
  }
  await folder.write(path, kept.join(asInFile(new_string)));
  return places;
}
