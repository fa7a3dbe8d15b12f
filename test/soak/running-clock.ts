const TICK_MS = 100;

let elapsedMs = 0;
setInterval(() => {
  elapsedMs += TICK_MS;
}, TICK_MS).unref();

/** Stands still while the machine is stalled, as nodetide can learn nothing then either. */
export const runningMs = () => elapsedMs;
