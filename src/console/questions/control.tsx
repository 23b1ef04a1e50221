import { type ReactNode, useId, useRef } from "react";
import { flushSync } from "react-dom";
import { ActionButton } from "../ui/action.tsx";
import { showJson } from "../ui/format.ts";
import { Icon } from "../ui/icon.tsx";
import { Checkable, mapByIndex } from "../ui/parts.tsx";
import { type ControlProps, Field, Group } from "./field.tsx";
import { BLANK, type Input, inputOf, pathTo, utcTime } from "./input.ts";
import { labelOf, nameOf } from "./shape.ts";

const MAX_RADIOS = 5;
const INPUT_TYPES = new Map([
  ["email", "email"],
  ["uri", "url"],
  ["date", "date"],
  ["date-time", "datetime-local"],
]);

/** The inputs for one value. */
export function Control({ shape, ...props }: ControlProps): ReactNode {
  switch (shape.kind) {
    case "fixed":
      return null;
    case "choice":
      return <Choice shape={shape} {...props} />;
    case "choices":
      return <Choices shape={shape} {...props} />;
    case "list":
      return <List shape={shape} {...props} />;
    case "object":
      return <Fields shape={shape} {...props} />;
    case "either":
      return <Either shape={shape} {...props} />;
    default:
      return <Box shape={shape} {...props} />;
  }
}

function Box(props: ControlProps<"text" | "number" | "json">): ReactNode {
  const { shape, path, input, onChange } = props;
  const typed = {
    value: input.text,
    onChange: ({ target }: { target: { value: string } }) => onChange({ ...input, text: target.value }, path),
  };
  const format = shape.kind === "text" ? shape.format : undefined;
  const time = format === "date-time" && `In your time zone. ${input.text && `It is sent as ${utcTime(input.text)}.`}`;
  return (
    <Field {...props} note={time || undefined}>
      {(attributes) => {
        if (shape.kind === "json")
          return <textarea className="mono" placeholder="JSON" spellCheck={false} {...attributes} {...typed} />;
        if (shape.kind === "number") return <input type="number" step="any" {...attributes} {...typed} />;
        if (format)
          return <input type={INPUT_TYPES.get(format) ?? "text"} placeholder={format} {...attributes} {...typed} />;
        return <textarea rows={1} {...attributes} {...typed} />;
      }}
    </Field>
  );
}

function Choice(props: ControlProps<"choice">): ReactNode {
  const { shape, path, isRequired, input, onChange } = props;
  const { initial } = shape;
  const name = useId();
  const [chosen = -1] = input.chosen;
  const choose = (index: number): void => onChange({ ...input, chosen: index < 0 ? [] : [index] }, path);
  const options = shape.options.map(({ label }, index) => ({ label, index }));
  // "No answer" is not offered beside a default, because leaving the field out would send that default.
  const mayBeEmpty = !isRequired && (initial === undefined || chosen < 0);
  const none = { label: initial === undefined ? "No answer" : `Default: ${showJson(initial, 0)}`, index: -1 };
  if (options.length > MAX_RADIOS) {
    const blank = mayBeEmpty ? [none] : chosen < 0 ? [{ label: "Choose…", index: -1 }] : [];
    return (
      <Field {...props}>
        {(attributes) => (
          <select {...attributes} value={chosen} onChange={({ target }) => choose(Number(target.value))}>
            {mapByIndex([...blank, ...options], ({ label, index }) => (
              <option value={index}>{label}</option>
            ))}
          </select>
        )}
      </Field>
    );
  }
  return (
    <Group {...props}>
      {mapByIndex(mayBeEmpty ? [...options, none] : options, ({ label, index }) => (
        <Checkable type="radio" name={name} label={label} checked={index === chosen} onChange={() => choose(index)} />
      ))}
    </Group>
  );
}

function Choices(props: ControlProps<"choices">): ReactNode {
  const { shape, path, input, onChange } = props;
  const toggle = (index: number): void => {
    const others = input.chosen.filter((one) => one !== index);
    onChange({ ...input, chosen: input.chosen.includes(index) ? others : [...others, index] }, path);
  };
  return (
    <Group {...props}>
      {mapByIndex(shape.options, ({ label }, i) => (
        <Checkable type="checkbox" label={label} checked={input.chosen.includes(i)} onChange={() => toggle(i)} />
      ))}
    </Group>
  );
}

type Controlled = Pick<ControlProps, "input" | "onChange">;

/** What a control passes on to the one for its part at `index`. */
function partAt({ input, onChange }: Controlled, index: number): Controlled {
  return {
    input: input.parts[index] ?? BLANK,
    onChange: (part, path) => onChange({ ...input, parts: input.parts.with(index, part) }, path),
  };
}

function List(props: ControlProps<"list">): ReactNode {
  const { shape, path, input, onChange } = props;
  const { item, title: label = props.label } = shape;
  const items = useRef<HTMLDivElement>(null);
  const setParts = (parts: Input[]): void => onChange({ ...input, parts }, path);
  const remove = (index: number) => (): void => setParts(input.parts.toSpliced(index, 1));
  const add = (): void => {
    flushSync(() => setParts([...input.parts, inputOf(item)]));
    items.current?.lastElementChild?.querySelector<HTMLElement>("input, select, textarea")?.focus();
  };
  return (
    <Group {...props}>
      <div className="items" ref={items}>
        {mapByIndex(input.parts, (_part, i) => (
          <div className="item">
            <Control {...partAt(props, i)} shape={item} path={pathTo(path, i)} label={`${label} ${i + 1}`} isRequired />
            <ActionButton icon="cross" className="quiet" aria-label={`Remove item ${i + 1}`} onClick={remove(i)} />
          </div>
        ))}
      </div>
      <button type="button" className="small" onClick={add}>
        <Icon name="plus" /> Add an item
      </button>
    </Group>
  );
}

function Fields(props: ControlProps<"object">): ReactNode {
  const { shape, path, isRequired, input, onChange } = props;
  const isFilledIn = input.chosen.length > 0;
  const toggle = (): void => onChange({ ...input, chosen: isFilledIn ? [] : [0] }, path);
  return (
    <Group {...props}>
      {!isRequired && <Checkable type="checkbox" label="Fill this in" checked={isFilledIn} onChange={toggle} />}
      {isFilledIn &&
        shape.fields.map(({ name, ...field }, i) => (
          <Control key={name} {...field} {...partAt(props, i)} path={pathTo(path, name)} label={labelOf(name)} />
        ))}
    </Group>
  );
}

function Either(props: ControlProps<"either">): ReactNode {
  const { shape, path, label, input, onChange } = props;
  const [index = 0] = input.chosen;
  const variant = shape.variants[index];
  return (
    <Group {...props}>
      <select
        aria-label={`${label}: kind`}
        value={index}
        onChange={({ target }) => onChange({ ...input, chosen: [target.selectedIndex] }, path)}
      >
        {mapByIndex(shape.variants, (one, i) => (
          <option value={i}>{nameOf(one)}</option>
        ))}
      </select>
      {variant && <Control key={index} {...props} {...partAt(props, index)} shape={variant} label={nameOf(variant)} />}
    </Group>
  );
}
