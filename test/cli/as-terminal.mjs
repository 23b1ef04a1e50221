// Loaded before the command, so that it takes its pipes for a terminal. A real one cannot be had from Node alone.
for (const stream of [process.stdin, process.stdout, process.stderr]) stream.isTTY = true;
process.stdin.setRawMode = () => process.stdin;
