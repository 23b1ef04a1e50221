import type { HttpResponse } from "../net/response.ts";
import { signInSettingsOf } from "./access.ts";
import { Failure } from "./failure.ts";
import type { TransportSettings } from "./transports/transport.ts";

/**
 * Gives a failure if a response asks for what only a person's sign-in can give: a first token, or more scope. A token
 * that is merely rejected is not such a case, since renewing it may help.
 */
export function signInFailureOf(
  { status, headers }: HttpResponse,
  { entry, credential }: TransportSettings,
): Failure | undefined {
  const challenge = /(?:^|,)\s*(Bearer\b.*)/i.exec(headers["www-authenticate"] ?? "")?.[1];
  if (!challenge || !signInSettingsOf(entry)) return undefined;
  if (status === 401 && !credential) return new Failure("sign_in", "needs a sign-in", { status, challenge });
  if (status === 403 && /\berror="?insufficient_scope\b/.test(challenge))
    return new Failure("sign_in", "needs a new sign-in that grants more access", { status, challenge });
  return undefined;
}
