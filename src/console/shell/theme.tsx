import { type ReactNode, useState } from "react";
import { readStorage, writeStorage } from "../api/storage.ts";
import { IconButton } from "../ui/icon.tsx";

const THEMES = {
  system: { icon: "screen", next: "dark" },
  dark: { icon: "moon", next: "light" },
  light: { icon: "sun", next: "system" },
} as const;

type Theme = keyof typeof THEMES;

export function storedTheme(): Theme {
  const stored = readStorage("localStorage", "theme");
  return stored === "dark" || stored === "light" ? stored : "system";
}

export function applyTheme(theme: Theme): void {
  document.documentElement.dataset.theme = theme;
}

export function ThemeButton(): ReactNode {
  const [theme, setTheme] = useState(storedTheme);
  const { icon, next } = THEMES[theme];
  const onClick = (): void => {
    writeStorage("localStorage", "theme", next);
    applyTheme(next);
    setTheme(next);
  };
  return <IconButton icon={icon} label={`Theme: ${theme}. Switch to ${next}`} onClick={onClick} />;
}
