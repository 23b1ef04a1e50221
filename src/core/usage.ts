import { z } from "zod";

export const usageSchema = z.object({ inputTokens: z.number(), outputTokens: z.number() });

export type Usage = z.infer<typeof usageSchema>;
