// Belay runs on Node 20, so the compiler must refuse what came later.

// @ts-expect-error Node 21 added it.
Map.groupBy([1], String);
// @ts-expect-error Node 21 added it.
Object.groupBy([1], String);
// @ts-expect-error Node 21 added it.
new ArrayBuffer(1).transfer();
// @ts-expect-error Node 22 added it.
Promise.withResolvers();
// @ts-expect-error Node 22 added it.
Array.fromAsync([1]);
// @ts-expect-error Node 22 added it.
new Set().union(new Set());
// @ts-expect-error Node 22 added it.
[1].values().map(String);
