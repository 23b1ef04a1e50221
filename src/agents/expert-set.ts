import { type Audience, admits, type Identity } from "../core/context.ts";
import { BelayError } from "../core/errors.ts";
import { logFault } from "../core/faults.ts";
import { silentLogger } from "../core/logger.ts";
import type { ExpertDirectory, Subgraph } from "../core/ports.ts";
import type { Settings } from "./settings.ts";

type ClassOrInstance<Expert> = (new (settings: Settings) => Expert) | Expert;

/** What the set needs of an expert. `AgentFlow` is not named here, because its `compile` makes a set. */
interface Member<Expert> extends Audience {
  readonly name: string;
  referencedExperts(): (string | ClassOrInstance<Expert>)[];
  program(): Promise<Subgraph>;
  close(): Promise<void>;
}

/** The experts that can call each other: those that are registered by name, and those that their tools refer to. */
export class ExpertSet<Expert extends Member<Expert>> implements ExpertDirectory {
  readonly #registered = new Map<string, Expert>();
  readonly #added = new Map<ClassOrInstance<Expert>, Expert>();

  /** `configure` sees each added expert before it is used, and may change who can use it. */
  constructor(
    private readonly settings: Settings,
    private readonly configure?: (expert: Expert) => void,
  ) {}

  get all(): Expert[] {
    return [...new Set([...this.#registered.values(), ...this.#added.values()])];
  }

  register(expert: Expert): void {
    this.#registered.set(expert.name, expert);
    this.#addReferenced(expert);
  }

  /** Adds an expert, and returns it. A class is instantiated only once, and this throws if its constructor does. */
  add(ref: ClassOrInstance<Expert>): Expert {
    const known = this.#added.get(ref);
    if (known) return known;
    const expert = typeof ref === "function" ? new ref(this.settings) : ref;
    this.configure?.(expert);
    this.#added.set(ref, expert);
    this.#addReferenced(expert);
    return expert;
  }

  /** Looks an expert up without checking access. */
  lookUp(ref: string | ClassOrInstance<Expert>): Expert | undefined {
    if (typeof ref !== "string") return this.add(ref);
    return this.#registered.get(ref) ?? [...this.#added.values()].find(({ name }) => name === ref);
  }

  /** Throws unless the expert is loaded and `caller` may use it. */
  find(ref: string | ClassOrInstance<Expert>, caller: Identity): Expert {
    const expert = this.lookUp(ref);
    if (expert && admits(expert, caller)) return expert;
    throw new BelayError("not_found", `there is no expert named "${expert?.name ?? ref}" that this user may use`);
  }

  async graphOf(name: string, caller: Identity): Promise<Subgraph> {
    return this.find(name, caller).program();
  }

  /** Closes every expert except those in `kept`. */
  async close(...kept: Expert[]): Promise<void> {
    const close = async (expert: Expert): Promise<void> => {
      try {
        await expert.close();
      } catch (error) {
        logFault(this.settings.logger ?? silentLogger, `close() of "${expert.name}"`, error);
      }
    };
    await Promise.all(this.all.filter((expert) => !kept.includes(expert)).map(close));
  }

  /** After a restart, a run may go on with a hand-off before any tool was read, so its target must be known by then. */
  #addReferenced(expert: Expert): void {
    for (const ref of expert.referencedExperts()) if (typeof ref !== "string") this.add(ref);
  }
}
