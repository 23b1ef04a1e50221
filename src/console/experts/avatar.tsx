import type { ExpertSummary } from "../../core/expert.ts";
import "./experts.css";
import type { ReactNode } from "react";

type Named = Pick<ExpertSummary, "name" | "nickname" | "icon">;

/** The name to show for an expert. */
export function titleOf({ name, nickname }: Named): string {
  return nickname || name;
}

/** The expert's icon if that is an emoji, and otherwise its initial. An icon that is a URL is never loaded. */
export function Avatar({ expert }: { expert: Named }): ReactNode {
  const { icon = "" } = expert;
  const [first] = new Intl.Segmenter().segment(/^\P{ASCII}/u.test(icon) ? icon : titleOf(expert).toUpperCase());
  return (
    <span className="avatar" aria-hidden="true">
      {first?.segment}
    </span>
  );
}
