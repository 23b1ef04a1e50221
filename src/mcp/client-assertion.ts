import { createPrivateKey, type KeyObject, randomUUID } from "node:crypto";
import { readFile } from "node:fs/promises";
import { SignJWT } from "jose";
import type { PrivateKeySettings } from "./settings.ts";

/** The signature algorithm for each kind of key, by its curve or else by its type. */
const ALGORITHMS: Record<string, string> = {
  rsa: "RS256",
  prime256v1: "ES256",
  secp384r1: "ES384",
  secp521r1: "ES512",
  ed25519: "EdDSA",
};

/** The fields with which a client proves who it is by a signature, in place of a secret. OAuth calls it `private_key_jwt`. */
export async function clientAssertion(
  clientId: string,
  tokenUrl: string,
  { file, id, audience = tokenUrl }: PrivateKeySettings,
): Promise<Record<string, string>> {
  const key = parseKey(await readFile(file));
  const alg = ALGORITHMS[key?.asymmetricKeyDetails?.namedCurve ?? key?.asymmetricKeyType ?? ""];
  if (!key || !alg) throw new Error(`${file} holds no unencrypted RSA, EC or Ed25519 private key in PEM form`);
  const jwt = new SignJWT({ iss: clientId, sub: clientId, aud: audience, jti: randomUUID() });
  return {
    client_id: clientId,
    client_assertion_type: "urn:ietf:params:oauth:client-assertion-type:jwt-bearer",
    client_assertion: await jwt.setProtectedHeader({ alg, kid: id }).setIssuedAt().setExpirationTime("5m").sign(key),
  };
}

function parseKey(pem: Buffer): KeyObject | undefined {
  try {
    return createPrivateKey(pem);
  } catch {
    return undefined;
  }
}
