/** Encrypted records that all replicas share. The store sees only a hash as each one's id, and cannot read its content. */
export interface SealedStore {
  /** Replaces a record with the same id, and removes those that have expired. `expiresAt` is ISO 8601. */
  add(id: string, sealed: string, expiresAt: string): Promise<void>;
  /** Gives nothing for a record that has expired or was deleted. */
  get(id: string): Promise<string | undefined>;
  /** Takes the right to renew the record, for `ms`. Gives false if another has it, or if `sealed` is out of date. */
  claim(id: string, sealed: string, ms: number): Promise<boolean>;
  /** Ends the claim. A deleted record stays deleted. With `expected`, a record that holds something else stays as it is. */
  replace(id: string, sealed: string, expected?: string): Promise<void>;
  /** Says whether it deleted the record. With `expected`, a record that holds something else stays. */
  delete(id: string, expected?: string): Promise<boolean>;
}
