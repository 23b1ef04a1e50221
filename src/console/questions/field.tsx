import { type AriaAttributes, createContext, type ReactNode, use, useId } from "react";
import { showJson } from "../ui/format.ts";
import type { Input, Problems } from "./input.ts";
import type { Shape } from "./shape.ts";

export interface ControlProps<Kind extends Shape["kind"] = Shape["kind"]> {
  shape: Extract<Shape, { kind: Kind }>;
  path: string;
  label: string;
  isRequired: boolean;
  input: Input;
  /** `path` is that of the control that the person changed. */
  onChange(input: Input, path: string): void;
}

/** The problems to show at the fields of a form. */
export const FormProblems = createContext<Problems>(new Map());

interface FieldProps extends ControlProps {
  note?: string;
  /** Renders the input, with the attributes that tie it to its label, its notes and its problem. */
  children(attributes: AriaAttributes & { id: string; name: string }): ReactNode;
}

/** One input, with its label, its notes and its problem. */
export function Field({ children, ...props }: FieldProps): ReactNode {
  const id = useId();
  const problem = use(FormProblems).get(props.path);
  return (
    <div className="field">
      <label htmlFor={id}>
        <Caption {...props} />
      </label>
      {children({
        id,
        name: props.path,
        "aria-required": props.isRequired,
        "aria-invalid": problem !== undefined,
        "aria-describedby": `${id}-notes`,
      })}
      <Notes {...props} id={`${id}-notes`} problem={problem} />
    </div>
  );
}

/** Several inputs that make one value. */
export function Group({ children, ...props }: ControlProps & { children: ReactNode }): ReactNode {
  const id = useId();
  const found = use(FormProblems).get(props.path);
  // A variant shares its path with the choice of variants, and shows the problem itself.
  const problem = props.shape.kind === "either" ? undefined : found;
  return (
    <fieldset className={`field ${props.shape.kind}-group`} aria-describedby={id} data-invalid={problem && true}>
      <legend>
        <Caption {...props} />
      </legend>
      {children}
      <Notes {...props} id={id} problem={problem} />
    </fieldset>
  );
}

function Caption({ shape, label, isRequired }: ControlProps): ReactNode {
  return (
    <>
      {shape.title ?? label} {!isRequired && <small>optional</small>}
    </>
  );
}

function Notes(props: ControlProps & { id: string; problem?: string; note?: string }): ReactNode {
  const { id, shape, isRequired, problem, note } = props;
  // Choices and lists always show what they send. Any other control can be left empty.
  const fallsBack = !isRequired && shape.initial !== undefined && !["choice", "choices", "list"].includes(shape.kind);
  return (
    <div className="notes" id={id}>
      {problem && <p className="problem">{problem}</p>}
      {note && <small>{note}</small>}
      {shape.description && <small>{shape.description}</small>}
      {fallsBack && <small>If left empty, the default is used: {showJson(shape.initial, 0)}</small>}
    </div>
  );
}
