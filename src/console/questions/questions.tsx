import { type ComponentType, type ReactNode, useState } from "react";
import type { ThreadInterrupt } from "../api/resources.ts";
import { Question } from "./question.tsx";

interface QuestionsProps<T> {
  open: T[];
  /** Whether a question that is settled keeps its place, so that the next does not slide under the pointer. */
  showsSettled: boolean;
  /** Says where a question comes from. */
  Origin?: ComponentType<{ interrupt: T }>;
}

/** Questions in the order in which they were first seen. One that is asked again takes the place of the earlier one. */
export function Questions<T extends ThreadInterrupt>({ open, showsSettled, Origin }: QuestionsProps<T>): ReactNode {
  const [seen, setSeen] = useState(open);
  const news = open.filter(({ id }) => !seen.some((known) => known.id === id));
  if (news.length > 0) {
    const known = seen.map((old) => {
      const again = news.find(({ refused }) => refused?.interruptId === old.id);
      // The new text only adds why the answer was refused, which the form shows at its fields.
      return again ? { ...again, text: old.text } : old;
    });
    setSeen([...known, ...news.filter(({ id }) => !known.some((other) => other.id === id))]);
  }
  return seen.map((interrupt) => (
    <Question
      key={interrupt.id}
      interrupt={{
        ...interrupt,
        approvedBy: open.find(({ id }) => id === interrupt.id)?.approvedBy ?? interrupt.approvedBy,
      }}
      isOpen={open.some(({ id }) => id === interrupt.id)}
      showsSettled={showsSettled}
    >
      {Origin && <Origin interrupt={interrupt} />}
    </Question>
  ));
}
