/** The task queue on which replicas are watched and swept for, beside the configured one. */
export function failoverQueueOf(taskQueue: string): string {
  return `${taskQueue}/failover`;
}
