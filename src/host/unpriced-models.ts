import type { AgentFlow } from "../agents/agent-flow.ts";
import { resolveModel } from "../config/models.ts";
import { warningAt } from "../config/problem.ts";
import type { Project } from "../config/project.ts";
import type { Model } from "../core/model.ts";
import type { Problem } from "../core/problem.ts";
import { isOffline, type ModelSettings } from "../models/settings.ts";
import { quoted } from "../util/text.ts";

/** Warns of the models that a budget in dollars will refuse to ask. `given` takes the place of the default model. */
export function unpricedModels(experts: readonly AgentFlow[], project: Project, given: Model | undefined): Problem[] {
  const { config, env, locate } = project;
  const budget = (["run", "tenantPerDay"] as const).find((name) => config.budgets[name]?.usd !== undefined);
  if (!budget) return [];
  const named = (name: string): Model | ModelSettings =>
    (name === "default" && given) || resolveModel(config, env, name);
  const users = new Map<string, string[]>();
  for (const { name, model = "default" } of experts) {
    const label = typeof model === "string" ? `the model "${model}"` : `the model of "${name}"`;
    for (const what of withoutPrice(typeof model === "string" ? named(model) : model, label))
      users.set(what, [...(users.get(what) ?? []), name]);
  }
  return Array.from(users, ([what, names]) =>
    warningAt(
      locate(["budgets", budget, "usd"]),
      "missing_price",
      `budgets.${budget}.usd is set, but ${what} has no price, so a run of ${quoted(names)} stops when it would ask it. ` +
        "Give it a price, which may be 0",
    ),
  );
}

function withoutPrice(model: Model | ModelSettings, label: string): string[] {
  if ("stream" in model) return model.price || model.billing?.hasPrice ? [] : [label];
  if (isOffline(model)) return [];
  const { price, fallback } = model;
  return [...(price ? [] : [label]), ...(fallback && !fallback.price ? [`the fallback of ${label}`] : [])];
}
