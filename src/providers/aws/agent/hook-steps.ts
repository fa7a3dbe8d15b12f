import { keepTrying } from "../../../runtime/retry.ts";
import { childController } from "../../../runtime/signals.ts";
import { sleep } from "../../../runtime/time.ts";
import type { Hooks, Notice } from "../../../termination/notice.ts";
import { LONGEST_STOP_MS } from "../../../termination/timing.ts";
import type { Identity } from "../../metadata-source.ts";
import type { OwnHookOptions } from "../client/own-hook.ts";

export type HookOptions = Omit<OwnHookOptions, "instanceId"> & {
  delayMs: number;
  identify(): Promise<Identity>;
};

/** Keeps the termination hook alive during a lifecycle drain, and completes it afterwards. */
export function hookSteps(options: HookOptions, notice: Notice, signal: AbortSignal): Hooks {
  if (notice.reason !== "Lifecycle") return {};
  // The SDK is larger than the rest of the agent, so it is loaded only now, and after the cordon has gone out.
  const loading = sleep(250, signal).then(async () => {
    const { OwnHook } = await import("../client/own-hook.ts");
    // A notice does not wait for the machine's identity, but its hook must.
    const { instanceId, details } =
      notice.instanceId && (options.region || notice.details?.Region)
        ? notice
        : await keepTrying(
            "Identifying the machine for its hook",
            { log: options.log, signal },
            options.identify,
          );
    return new OwnHook({ ...options, region: options.region || details?.Region, instanceId });
  });
  const heartbeats = childController(signal);
  // A failure to load shows in `finish`.
  loading.then((hook) => hook.keepAlive(heartbeats.signal)).catch(() => {});
  return {
    // Unless the pods are known to have left, the hook is never completed: it is left to time out.
    tainted: () => void sleep(LONGEST_STOP_MS, heartbeats.signal).then(() => heartbeats.abort()),
    async finish() {
      await sleep(options.delayMs, signal);
      await (await loading).complete(signal);
    },
  };
}
