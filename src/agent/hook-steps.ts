import type { OwnHookOptions } from "../cloud/aws/own-hook.ts";
import type { Notice, Steps } from "../retirement/notice.ts";
import { sleep } from "../runtime/time.ts";

export type HookOptions = Omit<OwnHookOptions, "instanceId"> & { delayMs: number };

/** Keeps the termination hook alive during a lifecycle drain, and completes it afterwards. */
export function hookSteps(options: HookOptions, notice: Notice, signal: AbortSignal): Steps {
  if (notice.reason !== "Lifecycle") return {};
  const region = options.region || notice.details?.Region;
  // The SDK is larger than the rest of the agent, so it is loaded only now, and after the cordon has gone out.
  const loading = sleep(250, signal).then(async () => {
    const { OwnHook } = await import("../cloud/aws/own-hook.ts");
    return new OwnHook({ ...options, region, instanceId: notice.instanceId });
  });
  // A failure to load shows in `finish`.
  loading.then((hook) => hook.keepAlive(signal)).catch(() => {});
  return {
    async finish() {
      await sleep(options.delayMs, signal);
      await (await loading).complete(signal);
    },
  };
}
