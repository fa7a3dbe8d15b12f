import { parseProviderId } from "../api/provider-id.ts";
import { recordOf } from "../api/termination.ts";
import type { Identity, Source } from "../providers/metadata-source.ts";
import { Outage } from "../runtime/log.ts";
import { childController } from "../runtime/signals.ts";
import { SECOND, sleep } from "../runtime/time.ts";
import { Responder, type ResponderParts } from "./responder.ts";

export interface AgentParts extends ResponderParts {
  labelNode: boolean;
  /** Called for each failed read; `isNew` at the start of an outage. */
  onFailure(monitor: string, error: unknown, isNew: boolean): void;
}

const RETRY_MS = SECOND;
const SHUTDOWN_WAIT_MS = 3 * SECOND;

/** Waking up costs as much as a read, so all sources keep to one beat. A timer may fire a millisecond early. */
const untilNext = (intervalMs: number): number => intervalMs + 2 - ((performance.now() + 2) % intervalMs);

/** Polls each source of this machine on its own, so that one that fails or hangs delays no other. */
export class Agent {
  readonly #parts: AgentParts;
  readonly #responder: Responder;
  #identity?: Identity;

  constructor(parts: AgentParts) {
    this.#parts = parts;
    this.#responder = new Responder(parts);
  }

  /** Runs until `stop` aborts. */
  async run(stop: AbortSignal): Promise<void> {
    const { machine, own, log } = this.#parts;
    const identityOutage = new Outage(log, "Reading this machine's identity");
    await this.#identify(identityOutage);
    for (const source of machine.sources) void this.#poll(source, stop);
    log.info(
      { node_name: own.name, monitors: machine.sources.map(({ monitor }) => monitor) },
      "Agent started",
    );

    while (!stop.aborted) {
      const wake = childController(stop);
      own.informer.onChange(() => wake.abort(), wake.signal);
      const inSync = await own.reconcile(this.#identity, this.#parts, stop);
      await sleep(inSync && this.#identity ? Infinity : 2 * RETRY_MS, wake.signal);
      wake.abort();
      if (!this.#identity && !stop.aborted) await this.#identify(identityOutage);
    }
    await this.#shutDown();
  }

  async #identify(outage: Outage): Promise<void> {
    try {
      this.#identity = await this.#parts.machine.identify();
      outage.succeeded();
    } catch (error) {
      outage.failed(error);
    }
  }

  /** A notice must not wait for the identity, so what the Node says stands in for it. */
  #instanceId(): string {
    const { node } = this.#parts.own;
    const { id = "" } = parseProviderId(node?.spec?.providerID) ?? {};
    const stated = this.#parts.machine.instanceIdPattern.test(id) ? id : undefined;
    return this.#identity?.instanceId ?? stated ?? (node && recordOf(node, "agent")?.instanceId) ?? "";
  }

  async #poll(source: Source, stop: AbortSignal): Promise<void> {
    const { monitor, reason, intervalMs } = source;
    const outage = new Outage(this.#parts.log, monitor);
    while (!stop.aborted) {
      try {
        const recorded = this.#responder.recorded(reason, this.#instanceId());
        const reading = await source.read(recorded, () => this.#parts.own.node);
        outage.succeeded();
        const details = { ...this.#identity?.details, Monitor: monitor };
        this.#responder.respond({ reason, instanceId: this.#instanceId(), details }, reading);
      } catch (error) {
        this.#parts.onFailure(monitor, error, !outage.ongoing);
        outage.failed(error);
      }
      await sleep(outage.ongoing ? RETRY_MS : untilNext(intervalMs));
    }
  }

  /** The next agent resumes a drain, except on a preempted VM, whose own shutdown is what stops us. */
  async #shutDown(): Promise<void> {
    const waits = this.#responder.underWay().map(({ notice: { reason, deadline = 0 }, done }) => {
      const ms = reason === "Preemption" ? deadline - this.#parts.clock.now() : SHUTDOWN_WAIT_MS;
      return Promise.race([done, sleep(ms)]);
    });
    await Promise.all(waits);
  }
}
