import { X509Certificate } from "node:crypto";
import { readFile } from "node:fs/promises";
import nodeTls, { type SecureContext } from "node:tls";
import { messageOf } from "../core/errors.ts";
import type { TlsSettings } from "./settings.ts";

/** The contents of the files that `tls` names. */
export interface TlsFiles {
  ca: Buffer | undefined;
  cert: Buffer | undefined;
  key: Buffer | undefined;
}

/** Reads the files. An error names the setting whose file is missing or holds no certificate. */
export async function readTlsFiles(settings: TlsSettings): Promise<TlsFiles> {
  async function read(setting: keyof TlsSettings): Promise<Buffer | undefined> {
    const path = settings[setting];
    if (path === undefined) return undefined;
    const bytes = await readFile(path).catch((cause: unknown) => {
      throw new Error(`"tls.${setting}" cannot be read: ${messageOf(cause)}`, { cause });
    });
    // Node would take such a file as a list of no authorities.
    if (setting !== "keyFile" && !isPemCertificate(bytes))
      throw new Error(`"tls.${setting}" holds no certificate in PEM form: ${path}`);
    return bytes;
  }
  return { ca: await read("caFile"), cert: await read("certFile"), key: await read("keyFile") };
}

function isPemCertificate(bytes: Buffer): boolean {
  try {
    return bytes.includes("-----BEGIN") && new X509Certificate(bytes).raw.length > 0;
  } catch {
    return false;
  }
}

/** Returns a function that gives the context for the files as they are now, so a renewed certificate needs no restart. */
export function secureContextOf(settings: TlsSettings): () => Promise<SecureContext> {
  let last: { contents: string; context: SecureContext } | undefined;
  return async () => {
    const files = await readTlsFiles(settings);
    const contents = Object.values(files).join("\0");
    if (last?.contents !== contents) last = { contents, context: createContext(files) };
    return last.context;
  };
}

function createContext({ ca, cert, key }: TlsFiles): SecureContext {
  try {
    return nodeTls.createSecureContext({ ca: ca && [...nodeTls.rootCertificates, ca], cert, key });
  } catch (cause) {
    throw new Error(`"tls.keyFile" is not the unencrypted PEM key of "tls.certFile": ${messageOf(cause)}`, { cause });
  }
}
