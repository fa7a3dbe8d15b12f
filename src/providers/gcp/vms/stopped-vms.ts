import { LABELS } from "../../../api/marks.ts";
import type { Node } from "../../../api/objects.ts";
import { isNodeReady, readyCondition } from "../../../inventory/inventory.ts";
import { isConflict, isNotFound } from "../../../kube/errors.ts";
import { NODES } from "../../../kube/resources.ts";
import { type Result, WorkQueue } from "../../../kube/work-queue.ts";
import { clamp } from "../../../runtime/collections.ts";
import { Outage } from "../../../runtime/log.ts";
import { MINUTE, SECOND, sleep } from "../../../runtime/time.ts";
import { TokenBucket } from "../../../runtime/token-bucket.ts";
import type { LeaderContext } from "../../context.ts";
import type { Compute } from "../client/compute.ts";
import { type VmRef, vmRefOf } from "../client/resources.ts";
import { isOurOffTaint, isPoweredDown, returnToService, takeOutOfService } from "./out-of-service.ts";

const isTainted = (node: Node): boolean => node.spec?.taints?.some(isOurOffTaint) ?? false;

/** Its kubelet has come back since it was tainted, so the VM need not be read. */
const hasReturned = (node: Node): boolean =>
  isNodeReady(node) &&
  Date.parse(readyCondition(node).lastTransitionTime ?? "") >
    Date.parse(node.spec?.taints?.find(isOurOffTaint)?.timeAdded ?? "");

/**
 * Keeps the Node of a VM that is in no NodeGroup out of service for as long as the VM is off. Google's cloud
 * controller does not, and the VM's volumes would stay locked. The VM and the Node are not ours to delete.
 */
export class StoppedVms {
  readonly #term: LeaderContext;
  readonly #compute: Compute;
  readonly #queue: WorkQueue;
  readonly #outage: Outage;
  // A network partition makes every Node not Ready, and must not use up the quota that the groups need.
  readonly #rateLimit = new TokenBucket(5, 20);

  constructor(term: LeaderContext, compute: Compute) {
    const { log, signal } = term;
    const name = "Checking the VMs of Nodes that are not Ready";
    this.#term = term;
    this.#compute = compute;
    this.#outage = new Outage(log, name);
    this.#queue = new WorkQueue({ name, log, signal, concurrency: 5, work: (node) => this.check(node) });
  }

  start(): void {
    const { cache, signal } = this.#term;
    const changed = (node: Node | undefined, previous?: Node): void => {
      if (!node || !this.#vmToCheck(node)) return;
      if (!previous || !this.#vmToCheck(previous) || isNodeReady(node) !== isNodeReady(previous))
        this.#queue.add(node.metadata.name);
    };
    cache.nodes.onChange(changed, signal);
    for (const node of cache.nodes.list()) changed(node);
  }

  async check(name: string): Promise<Result> {
    const { cache, clock, signal } = this.#term;
    await sleep(this.#rateLimit.reserveMs(), signal);
    const node = cache.nodes.get(name);
    const ref = node && this.#vmToCheck(node);
    if (!node || !ref) return undefined;
    try {
      await this.#syncTaint(node, ref);
      this.#outage.succeeded();
    } catch (error) {
      if (isConflict(error) || isNotFound(error)) return { requeueAfterMs: SECOND };
      if (!signal.aborted) this.#outage.failed(error);
    }
    // A VM is most likely to go off just after its Node has changed.
    const unchangedFor = clock.now() - (Date.parse(readyCondition(node).lastTransitionTime ?? "") || 0);
    return { requeueAfterMs: clamp(unchangedFor / 4, 2 * SECOND, MINUTE / 2) };
  }

  #vmToCheck(node: Node): VmRef | undefined {
    if (isNodeReady(node) && !isTainted(node)) return undefined;
    const group = this.#term.cache.groups.get(node.metadata.labels?.[LABELS.nodeGroup] ?? "");
    return group ? undefined : vmRefOf(node.spec?.providerID);
  }

  async #syncTaint(node: Node, ref: VmRef): Promise<void> {
    const term = this.#term;
    const down = !hasReturned(node) && isPoweredDown(await this.#compute.getVm(ref, term.signal));
    if (down === isTainted(node)) return;
    const changed = await (down
      ? takeOutOfService(term, node, term.clock.now())
      : returnToService(term, node));
    if (changed === node) return;
    term.cache.nodes.observe(changed);
    const message = down
      ? "Taking the Node out of service, which frees its pods and volumes: its VM is off."
      : "Returning the Node to service: its VM is on again.";
    term.log.info({ node: node.metadata.name }, term.dryRun ? `Dry run: ${message}` : message);
    term.events.emit({
      kind: NODES,
      object: node.metadata,
      reason: down ? "OutOfService" : "InService",
      message,
    });
  }
}
