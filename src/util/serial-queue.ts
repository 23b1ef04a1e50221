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

/** As `serialQueue`, with one queue for each key. A key that has no work left is forgotten. */
export function keyedQueue(): <T>(key: unknown, work: () => Promise<T>) => Promise<T> {
  const last = new Map<unknown, Promise<unknown>>();
  return (key, work) => {
    const result = Promise.resolve(last.get(key)).then(work, work);
    last.set(key, result);
    return result.finally(() => last.get(key) === result && last.delete(key));
  };
}
