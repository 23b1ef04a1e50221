import type { ComponentProps, ReactNode } from "react";

const RING = "M3 12a9 9 0 1 0 18 0a9 9 0 1 0-18 0";

const PATHS = {
  alert: "M12 4 3 20h18zM12 10v4M12 17v.1",
  bell: "M4 17h16l-2-3v-4a6 6 0 0 0-12 0v4zM10 20.5h4",
  bolt: "M13 3 5 13.5h6L10.5 21 19 10.5h-6z",
  chart: "M4 4v16h16M9 16v-4M13.5 16V7M18 16v-6",
  check: "m5 12.5 4.5 4.5L19 7.5",
  chevron: "m9 6 6 6-6 6",
  clip: "m19 11.5-7.4 7.4a4.6 4.6 0 0 1-6.5-6.5l7.8-7.8a3.1 3.1 0 0 1 4.4 4.4l-7.7 7.7a1.5 1.5 0 0 1-2.2-2.2L14.5 7.5",
  copy: "M9 9h11v11H9zM15 5V4H4v11h1",
  cross: "m6 6 12 12M18 6 6 18",
  down: "M12 5v14M6 13l6 6 6-6",
  experts: "M9 3h6v5H9zM3 16h6v5H3zM15 16h6v5h-6zM12 8v4M6 16v-4h12v4",
  inbox: "M3 13 6 5h12l3 8v6H3zM3 13h5l1.5 3h5l1.5-3h5",
  leave: "M10 4H5v16h5M10 12h10M16 8l4 4-4 4",
  menu: "M4 7h16M4 12h16M4 17h16",
  moon: "M20 14.5A8.5 8.5 0 0 1 9.5 4 8.5 8.5 0 1 0 20 14.5",
  note: "M5 4h14v11l-5 5H5zM14 20v-5h5M9 9h6M9 12.5h3",
  pause: `${RING}M10 9v6M14 9v6`,
  pen: "M4 20l1-4.5L16.5 4 20 7.5 8.5 19zM14 6.5l3.5 3.5",
  people:
    "M5.5 8a3.5 3.5 0 1 0 7 0a3.5 3.5 0 1 0-7 0M2.5 20a6.5 6.5 0 0 1 13 0M16 4.7a3.5 3.5 0 0 1 0 6.6M18 14.2a6.5 6.5 0 0 1 3.5 5.8",
  plus: "M12 5v14M5 12h14",
  refresh: "M19.5 14a7.7 7.7 0 1 1-1.7-7.2L20 9M20 4v5h-5",
  screen: "M3 5h18v11H3zM9 20h6M12 16v4",
  servers: "M4 4h16v7H4zM4 13h16v7H4zM8 7.5v.1M8 16.5v.1",
  spinner: "M21 12a9 9 0 1 1-9-9",
  stop: "M7 7h10v10H7z",
  sun: "M8 12a4 4 0 1 0 8 0a4 4 0 1 0-8 0M12 3v1M12 20v1M3 12h1M20 12h1M5.6 5.6l.7.7M17.7 17.7l.7.7M5.6 18.4l.7-.7M17.7 6.3l.7-.7",
  trash: "M4 7h16M9 7V4h6v3M6 7l1 13h10l1-13",
  up: "M12 19V5M6 11l6-6 6 6",
  void: `${RING}M6 6l12 12`,
};

export type IconName = keyof typeof PATHS;

/** Decoration only: the text or label beside it carries the meaning. */
export function Icon({ name }: { name: IconName }): ReactNode {
  return (
    <svg className={`icon icon-${name}`} viewBox="0 0 24 24" aria-hidden="true">
      <path d={PATHS[name]} />
    </svg>
  );
}

type IconButtonProps = ComponentProps<"button"> & { icon: IconName; label: string };

/** A button that shows only an icon. Its label is both its tooltip and its name for a screen reader. */
export function IconButton({ icon, label, className = "", children, ...props }: IconButtonProps): ReactNode {
  return (
    <button type="button" className={`quiet ${className}`} aria-label={label} title={label} {...props}>
      <Icon name={icon} />
      {children}
    </button>
  );
}
