import { z } from "zod";

const marked = z.registry<{ restricts: true }>();

/**
 * Marks a setting whose absence allows more than its presence, such as `tenants`. In a config file, a blank key
 * normally counts as left out. A blank restricting key is an error, so that a typo cannot lift the restriction.
 */
export function restricting<S extends z.ZodType>(schema: S): S {
  // The mark goes on a copy, because other settings may share the schema.
  const copy = schema.clone();
  marked.add(copy, { restricts: true });
  return copy;
}

/** Whether `restricting` has marked this schema, or the one inside its `optional` or `default`. */
export function isRestricting(schema: z.core.$ZodType): boolean {
  const { def } = schema._zod;
  if (marked.get(schema)) return true;
  return "innerType" in def && def.innerType instanceof z.ZodType && isRestricting(def.innerType);
}
