const ignore = (): void => {};

/** Gives a function that runs work one piece at a time, in order. It is on every write's path, where a mutex costs too much. */
export function takingTurns(): <T>(work: () => Promise<T>) => Promise<T> {
  let last = Promise.resolve();
  return (work) => {
    const result = last.then(work);
    last = result.then(ignore, ignore);
    return result;
  };
}
