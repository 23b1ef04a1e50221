import type { ChangeEvent, ReactNode } from "react";
import { queryOf } from "../api/resources.ts";
import { href, replaceAddress, useRoute } from "../shell/route.ts";

interface FilterProps {
  label: string;
  /** Its name in the page's address. */
  name: string;
}

/** The filters of a list. Their values are in the page's address, so that a reload or a link keeps them. */
export function Filters({ of, children }: { of: string; children: ReactNode }): ReactNode {
  return (
    <search className="list-filters" aria-label={`Filter ${of}`}>
      {children}
    </search>
  );
}

export function InputFilter({ label, name, type = "text" }: FilterProps & { type?: string }): ReactNode {
  return (
    <label className="field">
      <span>{label}</span>
      <input type={type} {...useFilter(name)} />
    </label>
  );
}

/** `options` has the label of each value. */
export function SelectFilter({ label, name, options }: FilterProps & { options: Record<string, string> }): ReactNode {
  const filter = useFilter(name);
  // An old link may have a value that is no longer offered. It still filters the list, so it must be seen.
  const all = new Map([["", "any"], ...Object.entries(options)]);
  if (!all.has(filter.value)) all.set(filter.value, filter.value);
  return (
    <label className="field">
      <span>{label}</span>
      <select {...filter}>
        {Array.from(all, ([value, text]) => (
          <option key={value} value={value}>
            {text}
          </option>
        ))}
      </select>
    </label>
  );
}

/** Options that are their own labels. */
export function optionsOf(values: string[]): Record<string, string> {
  return Object.fromEntries(values.map((value) => [value, value]));
}

function useFilter(name: string): {
  value: string;
  onChange(event: ChangeEvent<HTMLInputElement | HTMLSelectElement>): void;
} {
  const { segments, query } = useRoute();
  return {
    value: query.get(name) ?? "",
    onChange: ({ target }) =>
      replaceAddress(`${href(...segments)}?${queryOf({ ...Object.fromEntries(query), [name]: target.value })}`),
  };
}
