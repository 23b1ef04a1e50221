/** The console's sign-ins, which all replicas share. The store sees only a hash of each key, and encrypted content. */
export interface SessionStore {
  /** Also removes the sessions that have expired. `expiresAt` is ISO 8601. */
  add(id: string, sealed: string, expiresAt: string): Promise<void>;
  /** Gives nothing for a session that has expired or was deleted. */
  get(id: string): Promise<string | undefined>;
  /** Takes the right to renew the session, for `ms`. Gives false if another has it, or if `sealed` is out of date. */
  claim(id: string, sealed: string, ms: number): Promise<boolean>;
  /** Ends the claim. A session that has been deleted meanwhile stays deleted. */
  replace(id: string, sealed: string): Promise<void>;
  delete(id: string): Promise<void>;
}
