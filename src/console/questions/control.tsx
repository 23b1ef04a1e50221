import { createElement, type ReactNode, useId, useState } from "react";
import { showJson } from "../ui/format.ts";
import { asObject, initialOf, labelOf, nameOf, type Shape } from "./shape.ts";

interface ControlProps<Kind extends Shape["kind"] = Shape["kind"]> {
  shape: Extract<Shape, { kind: Kind }>;
  label: string;
  isRequired: boolean;
  value: unknown;
  /** `undefined` leaves the value out. */
  onChange(value: unknown): void;
}

const MAX_RADIOS = 5;
const INPUT_TYPES = new Map([
  ["email", "email"],
  ["uri", "url"],
  ["date", "date"],
]);

/** The inputs for one value. The browser checks what it can; the service checks the rest, and says what is wrong. */
export function Control({ shape, ...props }: ControlProps): ReactNode {
  const { isRequired: required, value, onChange } = props;
  const field = (input: ReactNode): ReactNode => (
    <Labelled shape={shape} {...props}>
      {input}
    </Labelled>
  );
  switch (shape.kind) {
    case "fixed":
      return required ? null : (
        <Choice {...props} shape={{ kind: "choice", options: [{ label: nameOf(shape), ...shape }] }} />
      );
    case "choice":
      return <Choice shape={shape} {...props} />;
    case "choices":
      return <Choices shape={shape} {...props} />;
    case "object":
      return <Fields shape={shape} {...props} />;
    case "either":
      return <Either shape={shape} {...props} />;
    case "text": {
      const { minLength, maxLength, format } = shape;
      const shared = {
        required,
        minLength,
        maxLength,
        value: typeof value === "string" ? value : "",
        onChange: ({ target }: { target: { value: string } }) => onChange(target.value || undefined),
      };
      return field(
        format ? (
          <input type={INPUT_TYPES.get(format) ?? "text"} placeholder={format} {...shared} />
        ) : (
          <textarea rows={1} {...shared} />
        ),
      );
    }
    case "number":
      return field(
        <input
          type="number"
          required={required}
          min={shape.min}
          max={shape.max}
          step={shape.isWhole ? 1 : "any"}
          defaultValue={typeof value === "number" ? value : undefined}
          onChange={({ target }) => onChange(target.value === "" ? undefined : target.valueAsNumber)}
        />,
      );
    case "json":
      return field(
        <textarea
          className="mono"
          placeholder="JSON"
          spellCheck={false}
          required={required}
          defaultValue={showJson(value)}
          onChange={({ target }) => {
            try {
              onChange(target.value.trim() ? JSON.parse(target.value) : undefined);
              target.setCustomValidity("");
            } catch (error) {
              target.setCustomValidity(`This is not JSON. ${error}`);
            }
          }}
        />,
      );
  }
}

type Framed = Pick<ControlProps, "shape" | "label" | "isRequired"> & { children: ReactNode };

function Caption({ shape, label, isRequired }: Omit<Framed, "children">): ReactNode {
  return (
    <span>
      {shape.title ?? label} {!isRequired && <small>optional</small>}
    </span>
  );
}

function Labelled({ children, ...props }: Framed): ReactNode {
  return createElement(
    "label",
    { className: "field" },
    <Caption {...props} />,
    children,
    props.shape.description && <small>{props.shape.description}</small>,
  );
}

function Group({ children, ...props }: Framed): ReactNode {
  return (
    <fieldset className={`field ${props.shape.kind}-group`}>
      <legend>
        <Caption {...props} />
      </legend>
      {children}
      {props.shape.description && <small>{props.shape.description}</small>}
    </fieldset>
  );
}

const isSame = (a: unknown, b: unknown): boolean => JSON.stringify(a) === JSON.stringify(b);

function Choice(props: ControlProps<"choice">): ReactNode {
  const { shape, isRequired, value, onChange } = props;
  const name = useId();
  if (shape.options.length > MAX_RADIOS) {
    return (
      <Labelled {...props}>
        <select
          required={isRequired}
          value={JSON.stringify(value) ?? ""}
          onChange={({ target }) => onChange(shape.options[target.selectedIndex - 1]?.value)}
        >
          <option value="">Choose…</option>
          {shape.options.map((option) => (
            <option key={JSON.stringify(option)} value={JSON.stringify(option.value)}>
              {option.label}
            </option>
          ))}
        </select>
      </Labelled>
    );
  }
  const options = isRequired ? shape.options : [...shape.options, { label: "No answer", value: undefined }];
  return (
    <Group {...props}>
      {options.map((option) => (
        <label key={JSON.stringify(option)} className="choice">
          <input
            type="radio"
            name={name}
            required={isRequired}
            checked={isSame(option.value, value)}
            onChange={() => onChange(option.value)}
          />
          {option.label}
        </label>
      ))}
    </Group>
  );
}

function Choices(props: ControlProps<"choices">): ReactNode {
  const { shape, value, onChange } = props;
  const isChosen = (one: unknown): boolean => Array.isArray(value) && value.some((chosen) => isSame(chosen, one));
  const values = shape.options.map((option) => option.value);
  return (
    <Group {...props}>
      {shape.options.map((option) => (
        <label key={JSON.stringify(option)} className="choice">
          <input
            type="checkbox"
            checked={isChosen(option.value)}
            onChange={({ target }) =>
              onChange(values.filter((one) => (one === option.value ? target.checked : isChosen(one))))
            }
          />
          {option.label}
        </label>
      ))}
    </Group>
  );
}

function Fields(props: ControlProps<"object">): ReactNode {
  const { shape, isRequired, value, onChange } = props;
  return (
    <Group {...props}>
      {!isRequired && (
        <label className="choice">
          <input
            type="checkbox"
            checked={value !== undefined}
            onChange={({ target }) => onChange(target.checked ? initialOf(shape) : undefined)}
          />
          Fill this in
        </label>
      )}
      {(isRequired || value !== undefined) &&
        shape.fields.map(({ name, ...field }) => (
          <Control
            key={name}
            {...field}
            label={labelOf(name)}
            value={asObject(value)[name]}
            onChange={(next) => onChange({ ...asObject(value), [name]: next })}
          />
        ))}
    </Group>
  );
}

function Either(props: ControlProps<"either">): ReactNode {
  const { shape, label, isRequired, onChange } = props;
  const [index, setIndex] = useState(0);
  const variant = shape.variants[index];
  const choose = (chosen: number): void => {
    const next = shape.variants[chosen];
    setIndex(chosen);
    onChange(next && initialOf(next, isRequired || next.kind === "fixed"));
  };
  return (
    <Group {...props}>
      <select aria-label={`${label}: kind`} onChange={({ target }) => choose(target.selectedIndex)}>
        {shape.variants.map((one) => (
          <option key={JSON.stringify(one)}>{nameOf(one)}</option>
        ))}
      </select>
      {variant && variant.kind !== "fixed" && (
        <Control key={index} {...props} shape={variant} label={nameOf(variant)} />
      )}
    </Group>
  );
}
