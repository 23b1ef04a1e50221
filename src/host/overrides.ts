import type { AgentFlow } from "../agents/agent-flow.ts";
import type { BelayConfig } from "../config/settings.ts";

/** For each expert, its own values of the fields that are overridden, so that a reload can restore them. */
const originals = new WeakMap<AgentFlow, object>();

/**
 * Applies the `experts` section of `belay.yaml`. A new expert is changed at once. An expert that outlasts a reload,
 * such as an instance that was given in code, is still in use, so it is changed only when the reload is committed.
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
    const own = originals.get(expert);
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
      // Another expert can reach a disabled one through its class, so a disabled expert must also admit nobody.
      ...(disabled && { tenants: [] }),
      ...(this.keepingTheirModel.has(expert) && { model: expert.model }),
    };
    Object.assign(expert, originals.get(expert));
    originals.set(expert, Object.fromEntries(Object.keys(fields).map((key) => [key, Reflect.get(expert, key)])));
    Object.assign(expert, fields);
  }
}
