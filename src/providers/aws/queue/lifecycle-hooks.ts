import { messageOf } from "../../../runtime/errors.ts";
import { type Log, Outage } from "../../../runtime/log.ts";
import { SECOND, sleep } from "../../../runtime/time.ts";
import type { Aws } from "../client/clients.ts";
import { isDenied, isRefusal } from "../client/errors.ts";
import { completeHook, describeHooks, extendHook, type HookAction } from "../client/hooks.ts";
import type { Hook } from "./message.ts";

export interface HookTimings {
  /** Absent: no heartbeats, so the hook's own time-out bounds a drain. */
  heartbeatMs?: number;
  heartbeatForMs: number;
  completionDelayMs: number;
}

/** The token keeps a late message from ending the same instance's next wait. */
function actionOf(instanceId: string, hook: Hook): HookAction & { LifecycleActionToken?: string } {
  const { group, name, token } = hook;
  return {
    AutoScalingGroupName: group,
    LifecycleHookName: name,
    LifecycleActionToken: token,
    InstanceId: instanceId,
  };
}

/** The group is gone, or the token is none of its own. Asking again would change nothing. */
const falseIfRefused = (error: unknown): false | Promise<never> =>
  isRefusal(error, /./) ? false : Promise.reject(error);

/** Serves the lifecycle hooks that messages name. */
export class LifecycleHooks {
  readonly #aws: Aws;
  readonly #timings: HookTimings;
  readonly #log: Log;
  readonly #heartbeats: Outage;
  readonly #checked = new Set<string>();

  constructor(aws: Aws, timings: HookTimings, log: Log) {
    this.#aws = aws;
    this.#timings = timings;
    this.#log = log;
    this.#heartbeats = new Outage(log, "Sending lifecycle heartbeats");
  }

  /** `since` is when the hook opened, so a new leader beats at once if a beat is due. Never rejects. */
  async keepAlive(instanceId: string, hook: Hook, since: number, signal: AbortSignal): Promise<void> {
    const { heartbeatMs, heartbeatForMs } = this.#timings;
    if (!heartbeatMs) return;
    void this.#warnIfTooSlow(hook, heartbeatMs);
    let waitMs = Math.min(heartbeatMs, since + heartbeatMs - this.#aws.clock.now());
    for (;;) {
      await sleep(waitMs, signal);
      if (signal.aborted || this.#aws.clock.now() > since + heartbeatForMs) return;
      try {
        const isOpen = await extendHook(this.#aws, actionOf(instanceId, hook)).catch(falseIfRefused);
        this.#heartbeats.succeeded();
        if (!isOpen) return;
        waitMs = heartbeatMs;
      } catch (error) {
        this.#heartbeats.failed(error);
        waitMs = isDenied(error) ? heartbeatMs : Math.min(heartbeatMs, 2 * SECOND);
      }
    }
  }

  async complete(instanceId: string, hook: Hook, signal: AbortSignal): Promise<void> {
    await sleep(this.#timings.completionDelayMs, signal);
    signal.throwIfAborted();
    try {
      const wasOpen = await completeHook(this.#aws, actionOf(instanceId, hook)).catch(falseIfRefused);
      const message = wasOpen ? "Completed the lifecycle hook" : "The lifecycle hook is no longer open";
      this.#log.info({ "instance-id": instanceId, hook: hook.name }, message);
    } catch (cause) {
      throw new Error(`Lifecycle hook ${hook.name} stays open. ${messageOf(cause)}`, { cause });
    }
  }

  async #warnIfTooSlow({ group, name }: Hook, heartbeatMs: number): Promise<void> {
    const key = `${group} ${name}`;
    if (this.#checked.has(key)) return;
    this.#checked.add(key);
    // Only advice depends on this call, and the termination handler's policy does not allow it.
    const hooks = await describeHooks(this.#aws, group).catch(() => []);
    const seconds = hooks.find(({ LifecycleHookName }) => LifecycleHookName === name)?.HeartbeatTimeout;
    if (seconds === undefined || heartbeatMs < seconds * SECOND) return;
    this.#log.warn(
      `Lifecycle hook ${name} of ${group} times out after ${seconds}s, before its first heartbeat. Lower --heartbeat-interval`,
    );
  }
}
