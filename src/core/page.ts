export interface PageQuery {
  limit: number;
  /** The `nextCursor` of the page before. Anything else is an `invalid_request`. */
  cursor?: string;
}

export interface Page<T> {
  items: T[];
  nextCursor?: string;
}
