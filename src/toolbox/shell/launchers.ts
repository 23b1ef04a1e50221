import { basename } from "node:path";

const names = (list: string): Set<string> => new Set(list.trim().split(/\s+/));

const SHELLS = names("sh ash bash csh dash fish ksh mksh pwsh rbash tcsh zsh");

/** Programs that are many others, chosen by the name that they are called under. */
export const MULTI_CALL: ReadonlySet<string> = names("busybox toybox coreutils");

const WRAPPERS = names(`
  at batch builtin bwrap capsh choom chpst chroot chrt command crontab doas entr env eval exec fakeroot firejail flock
  gdb gosu i386 ionice ld.so linux32 linux64 logsave ltrace newgrp nice nohup npx nsenter numactl parallel perf pkexec
  prlimit run-parts runcon runuser screen script setarch setpriv setsid sg ssh ssh-agent start-stop-daemon stdbuf strace
  su sudo systemd-run taskset time timeout tini tmux uclampset unshare valgrind watch x86_64 xargs
`);

const INTERPRETERS = names(`
  awk bun dc deno ed emacs ex expect gawk guile java julia less lua luajit m4 make man mawk nawk node nodejs npm perl
  php pip pnpm pypy python r rscript ruby sed sqlite tclsh uv vi view vim yarn
`);

/** The arguments with which an otherwise plain program starts another. Long options may be cut short. */
const LAUNCHING: Record<string, RegExp> = {
  find: /^-(exec|ok)(dir)?$/,
  git: /^(-c|-x|-O.*|--(config|exec|extcmd|upload-p|receive-p|open-f).*|config|bisect|foreach|filter-branch|\w+tool|ext::.*)$/s,
  install: /^--strip-/,
  rg: /^--(pre|hostname-bin)(=|$)/,
  rsync: /^(-[a-zA-Z]*e|--rsh|--rsync-p)/,
  scp: /^-[a-zA-Z]*[SoFD]/,
  sort: /^--co/,
  split: /^--f/,
  tar: /^(-[a-zA-Z]*[IF]|--(checkpoint-|to-c|use|rsh|rmt|info|new-v))/,
  zip: /^(-TT|--unzip-c)/,
};

/** A `wrapper` or a `shell` is there to run other programs, and an `interpreter` runs code that can. */
export function launcherKind(program: string): "shell" | "wrapper" | "interpreter" | undefined {
  const name = basename(program).toLowerCase();
  const isIn = (set: ReadonlySet<string>): boolean => set.has(name) || set.has(name.replace(/[\d.]{1,12}$/, ""));
  if (isIn(SHELLS)) return "shell";
  if (isIn(WRAPPERS) || isIn(MULTI_CALL) || /^ld-(linux|musl)/.test(name)) return "wrapper";
  return isIn(INTERPRETERS) ? "interpreter" : undefined;
}

/** The argument that would make `program` start another, if there is one. */
export function launchingArgument(program: string, args: readonly string[]): string | undefined {
  const name = basename(program).toLowerCase();
  const pattern = Object.hasOwn(LAUNCHING, name) ? LAUNCHING[name] : undefined;
  // The first argument of tar is a group of options, with or without its dash.
  return args.find((arg, at) => pattern?.test(name === "tar" && at === 0 ? arg.replace(/^-?/, "-") : arg));
}
