import { z } from "zod";
import { restricting } from "../util/restricting.ts";

const name = z.string().min(1);

/** Something ready-made, written as `name` or as `name: settings`. The host knows the names, and checks the settings. */
export const choiceSchema = z.union([
  name,
  z
    .record(name, z.unknown())
    .refine((map) => Object.keys(map).length === 1, "must be one name, with its settings indented under it"),
]);

/** No ready-made name has a dot or a slash, so a choice of middleware that has one is a file's path. */
export const PATH_CHOICE = /[./\\]/;

/** The `middleware` of `belay.yaml` and of an expert. */
export const middlewareListSchema = restricting(z.array(choiceSchema));
