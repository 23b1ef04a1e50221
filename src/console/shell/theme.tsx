import { type ReactNode, useState } from "react";
import { keep, recall } from "../api/storage.ts";
import { Icon } from "../ui/icon.tsx";

const THEMES = {
  system: { icon: "screen", next: "dark" },
  dark: { icon: "moon", next: "light" },
  light: { icon: "sun", next: "system" },
} as const;

type Theme = keyof typeof THEMES;

export function storedTheme(): Theme {
  const stored = recall("localStorage", "theme");
  return stored === "dark" || stored === "light" ? stored : "system";
}

export function applyTheme(theme: Theme): void {
  document.documentElement.dataset.theme = theme;
}

export function ThemeButton(): ReactNode {
  const [theme, setTheme] = useState(storedTheme);
  const { icon, next } = THEMES[theme];
  const label = `Theme: ${theme}. Switch to ${next}`;
  const onClick = (): void => {
    keep("localStorage", "theme", next);
    applyTheme(next);
    setTheme(next);
  };
  return (
    <button type="button" className="quiet" aria-label={label} title={label} onClick={onClick}>
      <Icon name={icon} />
    </button>
  );
}
