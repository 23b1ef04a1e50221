import type { AgentFlow } from "../agents/agent-flow.ts";
import type { BelayConfig } from "../config/settings.ts";

/** For each expert that has been configured, what it said itself about the fields that are now overridden. */
const replaced = new WeakMap<AgentFlow, object>();

/**
 * What one reading of `belay.yaml` says about its experts. A new expert takes it at once. One that outlasts a reload,
 * such as an instance that was given in code, is in use, and so takes it only when the reload is committed.
 */
export class Overrides {
  /** The experts whose `model` could not be changed, since their graphs are built already. */
  readonly keepingTheirModel = new Set<AgentFlow>();
  readonly #seen = new WeakSet<AgentFlow>();
  #waiting: AgentFlow[] | undefined = [];

  constructor(private readonly experts: BelayConfig["experts"]) {}

  isDisabled({ name }: AgentFlow): boolean {
    return this.experts[name]?.disabled === true;
  }

  apply(expert: AgentFlow): void {
    if (this.#seen.has(expert)) return;
    this.#seen.add(expert);
    const own = replaced.get(expert);
    if (own && (this.experts[expert.name]?.model ?? { ...expert, ...own }.model) !== expert.model) {
      this.keepingTheirModel.add(expert);
    }
    if (own && this.#waiting) this.#waiting.push(expert);
    else this.#assign(expert);
  }

  commit(): void {
    for (const expert of this.#waiting ?? []) this.#assign(expert);
    this.#waiting = undefined;
  }

  #assign(expert: AgentFlow): void {
    const { disabled, ...profile } = this.experts[expert.name] ?? {};
    const fields = {
      ...profile,
      // Another expert may hold a disabled one by its class, so it must also admit nobody.
      ...(disabled && { tenants: [] }),
      ...(this.keepingTheirModel.has(expert) && { model: expert.model }),
    };
    Object.assign(expert, replaced.get(expert));
    replaced.set(expert, Object.fromEntries(Object.keys(fields).map((key) => [key, Reflect.get(expert, key)])));
    Object.assign(expert, fields);
  }
}
