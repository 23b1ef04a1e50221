// Stands in where the optional Temporal packages are not installed. deploy/temporal/tsconfig.json checks against them.
declare module "@temporalio/*";
