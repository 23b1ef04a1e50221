// Each way to write a placeholder is a pattern, and the names of its groups say what a match stands for:
//
//   variable   an environment variable, perhaps with a `fallback`
//   input      a value for which an editor would prompt; `inputVariable` names the variable that gives it
//   file       the text of a file
//   escaped    the match itself, without its first `$`
//
// A match with none of these is a placeholder that Belay cannot fill in. An error shows it, except for a `secret` group.
// Each list below includes the one before it. The more likely a value is to be a script or prose, the fewer forms count.

/** Belay's own forms, which VS Code, Cursor and Claude Code share. */
export const OWN = [
  // `${NAME}`, `${env:NAME}` or `${input:id}`, then perhaps `:-default`, which may hold a variable itself.
  /\$(?<escaped>\$)?\{\s*(?:input:(?<input>[^{}:\s]+)|(?:env:|localEnv:)?(?<variable>(?<=:)[^{}:\s]+|[A-Za-z_]\w*|\/))\s*(?::?-(?<fallback>(?:[^{}]|\{[^{}]*\})*))?\}/g,
];

/** These cannot be mistaken for anything else, so they count even in a script or a description. */
export const UNAMBIGUOUS = [
  ...OWN,
  // opencode.
  /\{env:\s*(?<variable>[^{}\s]+)\s*\}/g,
  /\$?\{file:(?<file>[^{}]+)\}/g,
  // Continue and GitHub.
  /\$\{\{\s*(?:inputs\.(?<input>[\w-]+)|(?:secrets|env|vars)\.(?<variable>[\w-]+))\s*\}\}/g,
  // Claude Desktop's bundles.
  /\$\{user_config\.(?<input>[\w-]+)\}/g,
  // LiteLLM.
  /^os\.environ\/(?<variable>\w+)$/g,
];

/** For a server's command line when it runs a shell, which fills in `$NAME`, `%NAME%` and `$(…)` itself. */
export const IN_SHELL_COMMAND = [
  ...UNAMBIGUOUS,
  /\$(?<escaped>\$)\{[^{}]*\}/g,
  // Such as VS Code's `${command:…}`, LibreChat's `{{NAME}}` and a README's `<your-token>`.
  /\$\{\{[^{}]*\}\}|\$\{\s*[a-z_]\w*[.:][a-z_~/][\w./:~ -]*\}/gi,
  /\{\{\s*(?:\.Env\.)?(?!(?:end|else)\b)[a-z_][\w.:-]*\s*\}\}|<your[\w -]*>/gi,
];

/** For any other command line. There, `$1` and `$F` more likely belong to a script than to the environment. */
export const IN_COMMAND = [
  ...IN_SHELL_COMMAND,
  // Gemini CLI and Goose, PowerShell, and Windows. Inside a word, as in `pa$SWORD`, these are text.
  /(?<![\w$])\$(?<variable>[A-Z_][A-Z\d_]+)(?![\w$])/g,
  /(?<![\w$])\$env:(?<variable>\w+)/gi,
  /(?<![\w%])%(?<variable>[A-Z_][A-Z\d_]{2,})%(?!\w)/g,
  // Compose's `${NAME:?message}`.
  /\$\{(?<variable>\w+):?\?[^{}]*\}/g,
  // Crush runs a command here.
  /(?<![\w$])\$\((?<secret>[^()]+)\)/g,
];

/** For any other setting. */
export const ALL = [...IN_COMMAND, /(?<=^| )\$(?<variable>[A-Z])(?=\s*$)/g, /\$\{(?<secret>[^{}]+)\}/g];

/** A service cannot prompt as VS Code does, so `${input:api-key}` is read from `API_KEY`. */
export function inputVariable(id: string): string {
  return id
    .replace(/([a-z\d])([A-Z])/g, "$1_$2")
    .replace(/\W/g, "_")
    .toUpperCase();
}

/** The variable that a placeholder stands for, if it stands for one. */
export function variableOf({ groups: { escaped, input, variable } = {} }: RegExpExecArray): string | undefined {
  return escaped ? undefined : (variable ?? (input && inputVariable(input)));
}

/** The placeholders of a text, in order. Of two that overlap, the one that starts first counts, or else the first form. */
export function placeholdersIn(text: string, forms: RegExp[]): RegExpExecArray[] {
  const kept: RegExpExecArray[] = [];
  let end = 0;
  for (const match of forms.flatMap((form) => [...text.matchAll(form)]).sort((a, b) => a.index - b.index)) {
    if (match.index < end) continue;
    kept.push(match);
    end = match.index + match[0].length;
  }
  return kept;
}
