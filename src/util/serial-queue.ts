const ignore = (): void => {};

/** Gives a function that runs work one piece at a time, in order. Every write uses one, and a mutex costs more CPU. */
export function serialQueue(): <T>(work: () => Promise<T>) => Promise<T> {
  let last = Promise.resolve();
  return (work) => {
    const result = last.then(work);
    last = result.then(ignore, ignore);
    return result;
  };
}
