import module from "node:module";

/** Node has these from version 22. The cache keeps compiled code in the temporary folder, which shortens later starts. */
export const { enableCompileCache, flushCompileCache } = module as {
  enableCompileCache?: () => void;
  flushCompileCache?: () => void;
};
