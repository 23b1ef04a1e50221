/** What a placeholder stands for. */
export type Reference =
  | { variable: string; fallback?: string }
  | { file: string }
  | { text: string }
  /** Belay cannot fill it in. This is how a message shows it. */
  | { unknown: string };

/** One way to write a placeholder, and how to read the groups of a match. */
export type Syntax = [pattern: RegExp, read: (match: RegExpExecArray) => Reference];

/** Belay's own forms, which are also those of VS Code, Cursor and Claude Code. */
export const OWN: Syntax[] = [
  // `${NAME}`, `${env:NAME}` or `${input:id}`, then perhaps `:-default`, which may hold a variable itself.
  [
    /\$(\$?)\{\s*(?:(env|localEnv|input):([^{}:\s]+)|([A-Za-z_]\w*|\/))\s*(?::?-((?:[^{}]|\{[^{}]*\})*))?\}/g,
    ([whole, escaped, kind, id = "", bare, fallback]) =>
      escaped ? { text: whole.slice(1) } : { variable: kind === "input" ? inputVariable(id) : (bare ?? id), fallback },
  ],
];

/** These cannot be mistaken for anything else, so they count even in a script or a description. */
export const UNAMBIGUOUS: Syntax[] = [
  ...OWN,
  // opencode.
  [/\{env:\s*([^{}\s]+)\s*\}/g, ([, variable = ""]) => ({ variable })],
  [/\$?\{file:([^{}]+)\}/g, ([, file = ""]) => ({ file: file.trim() })],
  // Continue and GitHub.
  [
    /\$\{\{\s*(secrets|env|vars|inputs)\.([\w-]+)\s*\}\}/g,
    ([, kind, name = ""]) => ({ variable: kind === "inputs" ? inputVariable(name) : name }),
  ],
  // Claude Desktop's bundles.
  [/\$\{user_config\.([\w-]+)\}/g, ([, name = ""]) => ({ variable: inputVariable(name) })],
  // LiteLLM.
  [/^os\.environ\/(\w+)$/g, ([, variable = ""]) => ({ variable })],
];

/** For a server's command line when it runs a shell, which fills in `$NAME`, `%NAME%` and `$(…)` itself. */
export const BESIDE_A_SHELL: Syntax[] = [
  ...UNAMBIGUOUS,
  [/\$(\$\{[^{}]*\})/g, ([, text = ""]) => ({ text })],
  // Such as VS Code's `${command:…}`, LibreChat's `{{NAME}}` and a README's `<your-token>`.
  [/\$\{\{[^{}]*\}\}|\$\{\s*[a-z_]\w*[.:][a-z_~/][\w./:~ -]*\}/gi, asUnknown],
  [/\{\{\s*(?:\.Env\.)?(?!(?:end|else)\b)[a-z_][\w.:-]*\s*\}\}|<your[\w -]*>/gi, asUnknown],
];

/** For a server's command line. `$1` and `$F` there are more likely a script's than the environment's. */
export const IN_ARGUMENTS: Syntax[] = [
  ...BESIDE_A_SHELL,
  // Gemini CLI and Goose, PowerShell, and Windows. Inside a word, as in `pa$SWORD`, these are text.
  [/(?<![\w$])\$([A-Z_][A-Z\d_]+)(?![\w$])/g, ([, variable = ""]) => ({ variable })],
  [/(?<![\w$])\$env:(\w+)/gi, ([, variable = ""]) => ({ variable })],
  [/(?<![\w%])%([A-Z_][A-Z\d_]{2,})%(?!\w)/g, ([, variable = ""]) => ({ variable })],
  // Compose's `${NAME:?message}`.
  [/\$\{(\w+):?\?[^{}]*\}/g, ([, variable = ""]) => ({ variable })],
  // Crush runs a command here. It may hold a secret, so it is not quoted.
  [/(?<![\w$])\$\([^()]+\)/g, () => ({ unknown: "$(…)" })],
];

/** For any other setting. */
export const ALL: Syntax[] = [
  ...IN_ARGUMENTS,
  [/(?<=^| )\$([A-Z])(?=\s*$)/g, ([, variable = ""]) => ({ variable })],
  [/\$\{[^{}]+\}/g, () => ({ unknown: `\${…}` })],
];

/** A service cannot prompt as VS Code does, so `${input:api-key}` is read from `API_KEY`. */
export function inputVariable(id: string): string {
  return id
    .replace(/([a-z\d])([A-Z])/g, "$1_$2")
    .replace(/\W/g, "_")
    .toUpperCase();
}

/** The placeholders of a text, in order. Where two overlap, the one that starts first counts, or else the first syntax. */
export function placeholdersIn(text: string, syntaxes: Syntax[]): { start: number; end: number; to: Reference }[] {
  const found = syntaxes.flatMap(([pattern, read]) =>
    Array.from(text.matchAll(pattern), (match) => ({
      start: match.index,
      end: match.index + match[0].length,
      to: read(match),
    })),
  );
  const kept: typeof found = [];
  for (const each of found.sort((a, b) => a.start - b.start))
    if (each.start >= (kept.at(-1)?.end ?? 0)) kept.push(each);
  return kept;
}

function asUnknown([whole]: RegExpExecArray): Reference {
  return { unknown: whole };
}
