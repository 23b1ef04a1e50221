import { admits, type Identity, type RunContext } from "../core/context.ts";
import { BelayError } from "../core/errors.ts";
import type { Gap } from "../core/gap.ts";
import { type ExpertDirectory, GRAPHS, type Subgraph } from "../core/ports.ts";
import type { ToolSource } from "../core/tool.ts";
import { modelSettingsFromEnv } from "../models/settings.ts";
import type { AgentFlow, ExpertClass } from "./agent-flow.ts";
import type { Settings } from "./settings.ts";

/** An expert, its class, or the name that it is registered under. */
export type ExpertRef = string | ExpertClass | AgentFlow;

/** The experts that each sub-agent tool, hand-off tool or team leads to. */
const mentioned = new WeakMap<object, readonly ExpertRef[]>();

/** Lets a roster know of `experts` before `source` is first used, as it must to go on with a hand-off after a restart. */
export function leadingTo<Source extends ToolSource | AgentFlow>(
  experts: readonly ExpertRef[],
  source: Source,
): Source {
  mentioned.set(source, experts);
  return source;
}

/** The experts that can call on each other: those that are registered by name, and those that their tools bring. */
export class Roster implements ExpertDirectory {
  static #standalone: Roster | undefined;
  readonly #registered = new Map<string, AgentFlow>();
  readonly #adopted = new Map<ExpertClass | AgentFlow, AgentFlow>();

  /** `configure` sees each expert before it is used, and may change who can use it. */
  constructor(
    private readonly settings: Settings,
    private readonly configure: (expert: AgentFlow) => void = () => {},
  ) {}

  /** The run's; for a graph that is invoked on its own, one with settings from the environment. */
  static of(ctx: RunContext): Roster {
    const { experts } = GRAPHS.of(ctx);
    if (experts instanceof Roster) return experts;
    Roster.#standalone ??= new Roster(modelSettingsFromEnv(process.env));
    return Roster.#standalone;
  }

  get all(): AgentFlow[] {
    return [...new Set([...this.#registered.values(), ...this.#adopted.values()])];
  }

  register(expert: AgentFlow): void {
    this.#registered.set(expert.name, expert);
    this.#adoptMentioned(expert);
  }

  /** The one instance of a class. Throws whatever its constructor does. */
  adopt(ref: ExpertClass | AgentFlow): AgentFlow {
    const known = this.#adopted.get(ref);
    if (known) return known;
    const expert = typeof ref === "function" ? new ref(this.settings) : ref;
    this.configure(expert);
    this.#adopted.set(ref, expert);
    this.#adoptMentioned(expert);
    return expert;
  }

  /** Looks an expert up without checking access. */
  lookUp(ref: ExpertRef): AgentFlow | undefined {
    if (typeof ref !== "string") return this.adopt(ref);
    return this.#registered.get(ref) ?? [...this.#adopted.values()].find(({ name }) => name === ref);
  }

  /** Throws unless the expert is loaded, and open to `caller`. */
  find(ref: ExpertRef, caller: Identity): AgentFlow {
    const expert = this.lookUp(ref);
    if (expert && admits(expert, caller)) return expert;
    throw new BelayError("not_found", `there is no expert named "${expert?.name ?? ref}" that this user may use`);
  }

  async graphOf(name: string, caller: Identity): Promise<Subgraph> {
    return this.find(name, caller).program();
  }

  /** Closes its experts, but for those that someone else still uses. */
  async close(...kept: AgentFlow[]): Promise<void> {
    await Promise.allSettled(this.all.filter((expert) => !kept.includes(expert)).map(async (expert) => expert.close()));
  }

  #adoptMentioned(expert: AgentFlow): void {
    for (const ref of expertsNamedBy(expert)) if (typeof ref !== "string") this.adopt(ref);
  }
}

/** The experts that its tools lead to, or that are members of its pattern. */
export function expertsNamedBy(expert: AgentFlow): ExpertRef[] {
  const within = (source: object): ExpertRef[] => [
    ...(mentioned.get(source) ?? []),
    ...(Array.isArray(source) ? source.flatMap(within) : []),
  ];
  return [...within(expert.tools), ...within(expert)];
}

/** The gap for an expert that a tool or a pattern names, and that is not there to do its `job`. */
export function missingExpert(ref: ExpertRef, job: "be asked" | "take over"): Gap {
  return { kind: "expert_missing", reason: `the expert "${ref}" is not loaded, so it cannot ${job}` };
}
