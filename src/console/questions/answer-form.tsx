import { type ReactNode, type SubmitEvent, useMemo } from "react";
import type { Interrupt } from "../../core/events.ts";
import { type TabState, tabState, useTabState } from "../api/tab-state.ts";
import { type Action, ActionButton } from "../ui/action.tsx";
import { Payload } from "../ui/code.tsx";
import { showJson } from "../ui/format.ts";
import { Notice } from "../ui/parts.tsx";
import { Control } from "./control.tsx";
import { FormProblems } from "./field.tsx";
import { BLANK, type Input, inputOf, readForm } from "./input.ts";
import { formOf, type Shape } from "./shape.ts";
import { useShownProblems } from "./use-problems.ts";

const JSON_BOX: Shape = { kind: "json" };
const WHOLE_ANSWER = { path: "", label: "Your answer", isRequired: true };

/** All that a person has put in a question's form. */
interface FormState {
  input: Input;
  /** What is in the box for JSON. It is kept until the form is changed. */
  json?: Input;
  isJson?: boolean;
}

const formStateOf = (id: string, initial: FormState): TabState<FormState> => tabState(`form.${id}`, initial);

interface AnswerFormProps {
  interrupt: Interrupt;
  send: Action<[answer: unknown]>;
  /** Replaces the buttons once the question is settled. */
  outcome?: ReactNode;
}

export function AnswerForm({ interrupt: { id, schema, refused }, send, outcome }: AnswerFormProps): ReactNode {
  const { shape: formShape, shortcuts } = useMemo(() => formOf(schema), [schema]);
  const blank = { input: formShape ? inputOf(formShape) : BLANK };
  // A question that is asked again begins with the answer that was refused.
  const earlier = refused ? formStateOf(refused.interruptId, blank).get() : blank;
  const [state, setState] = useTabState(formStateOf(id, earlier));
  const { isJson, json = BLANK } = state;
  const [shape, input] = isJson ? [JSON_BOX, json] : [formShape, state.input];
  const reading = shape && readForm(shape, input);
  const { problems, form, show, clear } = useShownProblems({
    paths: [...(reading?.problems.keys() ?? [])],
    error: send.error,
    refused: refused && { problem: refused.problem, isOwn: earlier !== blank },
  });

  const submit = (event: SubmitEvent<HTMLFormElement>): void => {
    event.preventDefault();
    if (!reading || send.isBusy) return;
    // A browser gives no text for a number or a date that is half typed.
    for (const box of event.currentTarget.querySelectorAll("input")) {
      if (box.validity.badInput)
        reading.problems.set(box.name, box.type === "number" ? "Enter a number." : "Complete this, or clear it.");
    }
    show(reading.problems);
    if ([...reading.problems.values()].some(Boolean)) return;
    // The form is stored even if nothing was changed, in case the question is asked again.
    setState({ ...state });
    send.run(reading.value);
  };
  const onChange = (next: Input, changed: string): void => {
    setState(isJson ? { ...state, json: next } : { input: next });
    clear(changed);
  };
  const toggleJson = (): void => {
    setState(toggled(state, formShape));
    show(new Map());
  };

  return (
    <form noValidate onSubmit={submit} ref={form}>
      {shape && (
        <fieldset disabled={outcome !== undefined}>
          <FormProblems value={problems}>
            <Control key={shape.kind} {...WHOLE_ANSWER} shape={shape} input={input} onChange={onChange} />
          </FormProblems>
        </fieldset>
      )}
      {shape?.kind === "json" && <Payload title="It must fit this schema" value={schema} />}
      {problems.size > 0 && !outcome && !send.isBusy && (
        <Notice tone="bad" title="The answer was not taken">
          {shape ? "Correct what is marked above." : problems.get("")}
        </Notice>
      )}
      {outcome ?? (
        <div className="buttons">
          {formShape?.kind !== "json" && (
            <button type="button" className="quiet small raw" onClick={toggleJson}>
              {isJson ? "Use the form" : "Write JSON"}
            </button>
          )}
          {shortcuts.map((option) => (
            <ActionButton key={showJson(option)} isBusy={send.isBusy} onClick={() => send.run(option.value)}>
              {option.label}
            </ActionButton>
          ))}
          {shape && (
            <ActionButton type="submit" className="primary" isBusy={send.isBusy}>
              Answer
            </ActionButton>
          )}
        </div>
      )}
    </form>
  );
}

/** Swaps the form for JSON, or back, and carries the answer over. What one of them cannot show stays in the other. */
function toggled({ input, json, isJson }: FormState, shape: Shape | undefined): FormState {
  const ofForm = inputOf(JSON_BOX, shape && readForm(shape, input).value);
  if (!isJson) return { input, json: json ?? ofForm, isJson: true };
  const { value } = readForm(JSON_BOX, json ?? BLANK);
  const isNew = shape && value !== undefined && json?.text !== ofForm.text;
  return { input: isNew ? inputOf(shape, value) : input, json };
}
