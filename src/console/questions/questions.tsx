import { type ReactNode, useState } from "react";
import { type Asked, Question } from "./question.tsx";

interface QuestionsProps<T> {
  open: T[];
  /** Whether a question that is settled keeps its place, so that the next does not slide under the pointer. */
  showsSettled: boolean;
  /** Says where a question comes from. */
  origin?(interrupt: T): ReactNode;
}

/** Questions in the order in which they were first seen. One that is asked again takes the place of the earlier one. */
export function Questions<T extends Asked>({ open, showsSettled, origin }: QuestionsProps<T>): ReactNode {
  const [seen, setSeen] = useState(open);
  const news = open.filter(({ id }) => !seen.some((known) => known.id === id));
  if (news.length > 0) {
    const known = seen.map((old) => news.find(({ refused }) => refused?.interruptId === old.id) ?? old);
    setSeen([...new Set([...known, ...news])]);
  }
  return seen.map((interrupt) => (
    <Question
      key={interrupt.id}
      interrupt={interrupt}
      isOpen={open.some(({ id }) => id === interrupt.id)}
      showsSettled={showsSettled}
    >
      {origin?.(interrupt)}
    </Question>
  ));
}
