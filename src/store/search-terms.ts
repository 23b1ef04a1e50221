import { hash } from "node:crypto";

/** These scripts have no spaces between words, so each of their characters counts as a word. */
const UNSPACED = String.raw`[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Thai}]`;
const WORD = new RegExp(String.raw`${UNSPACED}|(?:(?!${UNSPACED})[\p{L}\p{N}\p{M}])+`, "gu");

/** PostgreSQL refuses a document of over a megabyte. */
const MAX_TERMS = 50_000;
/** Among a million different words, the chance that another has the same hash as a given one is one in a million. */
const HASH_DIGITS = 10;

/**
 * The terms under which a text is indexed and searched: a short hash of each different word. Unlike the words themselves,
 * hashes can never be read as query syntax, are the same to both engines, and do not keep a deleted thread's text in
 * SQLite's index. They include the tenant, so that a search reads nothing of other tenants.
 */
export function termsOf(text: string, tenant: string): string[] {
  const words = [...new Set(text.normalize("NFKC").toLowerCase().match(WORD))].slice(0, MAX_TERMS);
  return words.map((word) => hash("sha1", `${word} ${tenant}`).slice(0, HASH_DIGITS));
}
