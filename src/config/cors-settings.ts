import { z } from "zod";

const EXAMPLE = "such as https://portal.example.com";

function faultOf(written: string): string | undefined {
  if (written.includes("*")) return `cannot have a wildcard; list each origin, ${EXAMPLE}`;
  if (!/^https?:\/\//i.test(written) || !URL.canParse(written)) return `must be a scheme and a host, ${EXAMPLE}`;
  const { origin, href } = new URL(written);
  return href === `${origin}/` ? undefined : `must be only an origin, ${origin}, which allows every page there`;
}

/** It is kept as a browser sends it: in lower case, with no default port and no slash at its end. */
const origin = z
  .string()
  .superRefine((written, context) => {
    const message = faultOf(written);
    if (message) context.addIssue({ code: "custom", message });
  })
  .overwrite((written) => (faultOf(written) ? written : new URL(written).origin));

export const corsSchema = z.strictObject({
  origins: z.array(origin).describe(`The origins of the web pages that may call the API, ${EXAMPLE}.`),
});
