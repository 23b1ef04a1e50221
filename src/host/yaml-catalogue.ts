import { z } from "zod";
import { ConfigNode } from "../config/config-node.ts";
import { ConfigError, failAt, formatPath } from "../config/problem.ts";
import { validate } from "../config/validate.ts";
import { messageOf } from "../core/errors.ts";
import { didYouMean } from "../util/suggest.ts";
import { quoted } from "../util/text.ts";

/** A ready-made tool, pattern or middleware that a YAML file can name. */
export interface CatalogueItem<Made, Context> {
  /** What may follow its name. */
  schema: z.ZodType;
  make(options: ConfigNode, context: Context): Made;
}

/** With a `mainKey`, one word can stand for the options: `expert: dba` means `expert: { name: dba }`. */
export function item<S extends z.ZodType, Made, Context>(
  schema: S,
  make: (options: z.output<S>, context: Context) => Made,
  mainKey?: string,
): CatalogueItem<Made, Context> {
  const read = (node: ConfigNode): z.output<S> => {
    const { value, path, place } = node;
    if (!mainKey || !/^(string|number)$/.test(typeof value)) return validate(schema, value ?? {}, node);
    return validate(schema, { [mainKey]: value }, { locate: () => place, path });
  };
  return {
    schema: mainKey ? z.union([z.string().min(1), schema]) : schema,
    make: (options, context) => make(read(options), context),
  };
}

/** A choice is written as `name`, or as `name: options`. This gives the node of its options, whose key is the name. */
export function optionsOf(choice: ConfigNode): ConfigNode {
  return choice.children[0] ?? new ConfigNode(undefined, choice.locate, [...choice.path, choice.text]);
}

/** Makes what a `choice` names. Throws a `ConfigError` with the choice's line. */
export function makeChoice<Made, Context>(
  catalogue: Record<string, CatalogueItem<Made, Context>>,
  choice: ConfigNode,
  context: Context,
): Made {
  const options = optionsOf(choice);
  const { key: name } = options;
  const known = Object.keys(catalogue);
  const chosen = known.includes(name) && catalogue[name];
  if (!chosen) refuse(choice, `"${name}" is not known${didYouMean(name, known) || `; there are ${quoted(known)}`}`);
  try {
    return chosen.make(options, context);
  } catch (error) {
    if (error instanceof ConfigError) throw error;
    refuse(choice, messageOf(error));
  }
}

export function refuse(choice: ConfigNode, message: string): never {
  failAt(optionsOf(choice).place, "invalid_value", `${formatPath(choice.path)}: ${message}`);
}
