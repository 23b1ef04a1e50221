export interface MemoryOwner {
  readonly tenant: string;
  readonly user: string;
}

export interface Memory {
  key: string;
  text: string;
  updatedAt: string;
}

/** Notes that outlast threads, kept apart by tenant and user. */
export interface MemoryStore {
  /** Replaces any note with the same key. */
  put(owner: MemoryOwner, key: string, text: string): Promise<void>;
  /** Most recently updated first. */
  list(owner: MemoryOwner): Promise<Memory[]>;
  /** Says whether there was such a note. */
  delete(owner: MemoryOwner, key: string): Promise<boolean>;
}
