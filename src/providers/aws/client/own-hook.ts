import {
  CompleteLifecycleActionCommand,
  DescribeAutoScalingInstancesCommand,
  RecordLifecycleActionHeartbeatCommand,
} from "@aws-sdk/client-auto-scaling";
import { messageOf, TerminalError } from "../../../runtime/errors.ts";
import { type Log, Outage } from "../../../runtime/log.ts";
import { backoffMs, HOUR, SECOND, sleep } from "../../../runtime/time.ts";
import { directAccess } from "../../access.ts";
import { Aws, type AwsOptions } from "./clients.ts";
import { isRefusal } from "./errors.ts";
import type { HookAction } from "./hooks.ts";

export interface OwnHookOptions extends AwsOptions {
  name: string;
  instanceId: string;
  heartbeatMs: number;
  heartbeatForMs: number;
  log: Log;
}

/** A load balancer can take this long to deregister an instance, and only then does its hook open. */
const LONGEST_WAIT_MS = HOUR;

const isNotOpen = (error: unknown): boolean => isRefusal(error, /No active Lifecycle Action/i);

/** A termination hook of the instance that this process runs on. */
export class OwnHook {
  readonly #options: OwnHookOptions;
  readonly #client: Aws["autoScaling"];
  #group?: string;

  constructor(options: OwnHookOptions) {
    this.#options = options;
    this.#client = new Aws(directAccess(options.log), options).autoScaling;
  }

  /** Never rejects. */
  async keepAlive(signal: AbortSignal): Promise<void> {
    const { name, heartbeatMs, heartbeatForMs, log } = this.#options;
    const outage = new Outage(log, `Keeping lifecycle hook ${name} alive`);
    for (const until = Date.now() + heartbeatForMs; !signal.aborted && Date.now() < until; ) {
      try {
        await this.#client.send(new RecordLifecycleActionHeartbeatCommand(await this.#target()));
        outage.succeeded();
      } catch (error) {
        if (!isNotOpen(error)) outage.failed(error);
      }
      await sleep(heartbeatMs, signal);
    }
  }

  /** Waits for the hook to open: the target state changes before it does. */
  async complete(signal: AbortSignal): Promise<void> {
    const { name, log } = this.#options;
    const outage = new Outage(log, `Completing lifecycle hook ${name}`);
    for (let attempt = 0, until = Date.now() + LONGEST_WAIT_MS; Date.now() < until; attempt++) {
      signal.throwIfAborted();
      try {
        const input = { ...(await this.#target()), LifecycleActionResult: "CONTINUE" };
        await this.#client.send(new CompleteLifecycleActionCommand(input));
        log.info(`Completed lifecycle hook ${name}`);
        return;
      } catch (cause) {
        if (cause instanceof TerminalError)
          throw new Error(`Lifecycle hook ${name} stays open until it times out. ${messageOf(cause)}`, {
            cause,
          });
        if (!isNotOpen(cause)) outage.failed(cause);
        else if (attempt === 3) log.info(`Lifecycle hook ${name} is not open; waiting. Is that its name?`);
      }
      await sleep(backoffMs(attempt, SECOND / 4, 10 * SECOND), signal);
    }
    log.warn(`Lifecycle hook ${name} did not open, so it was not completed`);
  }

  async #target(): Promise<HookAction> {
    const { name, instanceId } = this.#options;
    if (!this.#group) {
      const reply = await this.#client.send(
        new DescribeAutoScalingInstancesCommand({ InstanceIds: [instanceId] }),
      );
      this.#group = reply.AutoScalingInstances?.[0]?.AutoScalingGroupName;
    }
    if (!this.#group) throw new Error(`Instance ${instanceId} is in no Auto Scaling group`);
    return { AutoScalingGroupName: this.#group, LifecycleHookName: name, InstanceId: instanceId };
  }
}
