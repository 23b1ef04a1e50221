import { z } from "zod";

/** Many clients write a missing value as `null`. */
export const optional = <S extends z.ZodType>(schema: S): z.ZodType<z.output<S> | undefined> =>
  schema.nullish().transform((value) => value ?? undefined);

export const words = z.string().regex(/\S/, "must not be empty");

export const page = z.object({
  limit: z.coerce.number().int().min(1).max(1000).default(100),
  cursor: z.string().optional().describe("The nextCursor of the page before."),
});
