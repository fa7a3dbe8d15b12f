import type { Lease } from "../api/objects.ts";
import { type Log, Outage } from "../runtime/log.ts";
import { childController } from "../runtime/signals.ts";
import { SECOND, sleep } from "../runtime/time.ts";
import type { KubeClient } from "./client.ts";
import { isConflict } from "./errors.ts";
import { LEASES } from "./resources.ts";

interface ElectionOptions {
  name: string;
  namespace: string;
  identity: string;
  log: Log;
  /** Others take over this long after the last renewal that they saw. We stop acting after two thirds of it. */
  leaseSeconds: number;
}

/** Lease times need six fractional digits. */
const microTime = (): string => new Date().toISOString().replace("Z", "000Z");

export class LeaderElection {
  readonly #client: KubeClient;
  readonly #options: ElectionOptions;
  readonly #actForMs: number;
  readonly #retryMs: number;
  readonly #outage: Outage;
  #renewed?: { monotonic: number; wall: number };
  #seen = { resourceVersion: "", at: 0 };

  /** Give it a client of its own, so that a renewal never queues behind other work. */
  constructor(client: KubeClient, options: ElectionOptions) {
    this.#client = client;
    this.#options = options;
    this.#actForMs = (options.leaseSeconds * SECOND * 2) / 3;
    this.#retryMs = this.#actForMs / 5;
    this.#outage = new Outage(options.log, `Holding Lease ${options.namespace}/${options.name}`);
  }

  /** Read from the clock, not from a timer, so it is already false when a paused process wakes. */
  get isLeader(): boolean {
    return this.#remainingMs() > 0;
  }

  /** Runs `lead` each time it becomes the leader, with a signal that aborts when the lease is lost. */
  async run(signal: AbortSignal, lead: (leadership: AbortSignal) => Promise<void>): Promise<void> {
    while (!signal.aborted) {
      await this.#acquireOrRenew(signal);
      if (this.isLeader) await this.#lead(signal, lead);
      else await sleep(this.#retryMs, signal);
    }
    // A cancelled renewal may still land between the read and the write.
    await this.#release()
      .catch((error) => (isConflict(error) ? this.#release() : undefined))
      .catch(() => {});
  }

  #remainingMs(): number {
    if (!this.#renewed) return 0;
    // The monotonic clock stands still while a machine is suspended, and the wall clock can be set back.
    const age = Math.max(performance.now() - this.#renewed.monotonic, Date.now() - this.#renewed.wall);
    return this.#actForMs - age;
  }

  async #lead(signal: AbortSignal, lead: (leadership: AbortSignal) => Promise<void>): Promise<void> {
    this.#options.log.info("Became the leader");
    const leadership = childController(signal);
    const leading = lead(leadership.signal).finally(() => leadership.abort());
    await Promise.all([leading, this.#keepRenewing(leadership), this.#endOnExpiry(leadership)]);
  }

  async #keepRenewing(leadership: AbortController): Promise<void> {
    while (!leadership.signal.aborted && this.isLeader) {
      await sleep(this.#retryMs, leadership.signal);
      if (this.isLeader) await this.#acquireOrRenew(leadership.signal);
    }
    this.#renewed = undefined;
    this.#end(leadership);
  }

  /** Apart from the renewals, so that one which hangs cannot outlast the lease. */
  async #endOnExpiry(leadership: AbortController): Promise<void> {
    while (!leadership.signal.aborted && this.isLeader) await sleep(this.#remainingMs(), leadership.signal);
    this.#end(leadership);
  }

  #end(leadership: AbortController): void {
    if (!leadership.signal.aborted) this.#options.log.warn("No longer the leader; standing by");
    leadership.abort();
  }

  async #acquireOrRenew(signal: AbortSignal): Promise<void> {
    // Counted from before the request: the others count from some time after it.
    const started = { monotonic: performance.now(), wall: Date.now() };
    try {
      this.#renewed = (await this.#write({ signal, timeoutMs: this.#actForMs / 2 })) ? started : undefined;
      this.#outage.succeeded();
    } catch (error) {
      if (!signal.aborted && !isConflict(error)) this.#outage.failed(error);
    }
  }

  async #write(call: { signal: AbortSignal; timeoutMs: number }): Promise<boolean> {
    const { name, namespace, identity, leaseSeconds } = this.#options;
    const holder = { holderIdentity: identity, leaseDurationSeconds: leaseSeconds, renewTime: microTime() };
    const lease = await this.#client.get(LEASES, { name, namespace }, call);
    if (!lease) {
      await this.#client.create(
        LEASES,
        { metadata: { name, namespace }, spec: { ...holder, acquireTime: holder.renewTime } },
        call,
      );
      return true;
    }
    const ours = lease.spec?.holderIdentity === identity;
    if (!ours && !this.#isFree(lease)) return false;
    const taken = ours
      ? {}
      : { acquireTime: holder.renewTime, leaseTransitions: (lease.spec?.leaseTransitions ?? 0) + 1 };
    await this.#client.replace(LEASES, { ...lease, spec: { ...lease.spec, ...holder, ...taken } }, call);
    return true;
  }

  /** Judged by our own clock alone, because the holder's may differ. */
  #isFree({ metadata, spec }: Lease): boolean {
    if (metadata.resourceVersion !== this.#seen.resourceVersion) {
      this.#seen = { resourceVersion: metadata.resourceVersion, at: performance.now() };
    }
    return (
      !spec?.holderIdentity || performance.now() - this.#seen.at > (spec.leaseDurationSeconds ?? 0) * SECOND
    );
  }

  async #release(): Promise<void> {
    const { name, namespace, identity } = this.#options;
    const call = { timeoutMs: this.#retryMs };
    const lease = await this.#client.get(LEASES, { name, namespace }, call);
    if (lease?.spec?.holderIdentity !== identity) return;
    await this.#client.replace(LEASES, { ...lease, spec: { ...lease.spec, holderIdentity: "" } }, call);
  }
}
