import { waitAtMost } from "../../util/abort.ts";
import type { Connection } from "../connection.ts";
import type { Failure } from "../failure.ts";
import type { SignInUse } from "./server-sign-ins.ts";

const WAIT_MS = 10_000;

interface SignedConnection {
  connection: Connection;
  signIn?: SignInUse;
}

/** Whether the last attempt to connect was refused for its token. A session that was only lost that way does not count. */
function isRejected({ failure, session }: Connection): boolean {
  return failure?.kind === "unauthorized" && failure !== session?.failure;
}

/** Gives a connection's failure if only a sign-in can end it: the server asks for one, or rejects a brand-new token. */
export function demandOf({ connection, signIn }: SignedConnection): Failure | undefined {
  const { problem, failure } = connection;
  const isDemand = failure?.kind === "sign_in" || (signIn?.origin === "issuer" && isRejected(connection));
  return problem !== undefined && isDemand ? failure : undefined;
}

/** A token that another replica has stored may be old as well. If it is rejected, this first tries a new one. */
export async function confirmedDemandOf(signed: SignedConnection): Promise<Failure | undefined> {
  const { connection, signIn } = signed;
  if (signIn?.origin === "store" && isRejected(connection)) await waitAtMost(connection.refresh(), WAIT_MS);
  return demandOf(signed);
}
