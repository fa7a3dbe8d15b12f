import { LABELS } from "../api/marks.ts";
import { labelChanges, type MachineFacts } from "../api/node-labels.ts";
import type { Node } from "../api/objects.ts";
import { parseProviderId } from "../api/provider-id.ts";
import { OWNERS, recordOf } from "../api/termination.ts";
import type { KubeClient, Patch } from "../kube/client.ts";
import { Informer } from "../kube/informer.ts";
import { NODES } from "../kube/resources.ts";
import type { Identity, LocalMachine } from "../providers/metadata-source.ts";
import { type Log, Outage } from "../runtime/log.ts";
import { SECOND, sleep } from "../runtime/time.ts";
import { addInstanceId, removeMarks } from "../termination/marks.ts";

const API_WAIT_MS = 2 * SECOND;

/** The Node of that name, or else the one that has it for a hostname, as the termination handler allows. */
async function resolveName(kube: KubeClient, name: string): Promise<string> {
  const options = { timeoutMs: API_WAIT_MS };
  try {
    if (await kube.get(NODES, name, options)) return name;
    const labelSelector = `kubernetes.io/hostname in (${name.slice(0, 63)},${name.split(".")[0]})`;
    const [match, another] = await kube.list(NODES, { ...options, labelSelector });
    return match && !another ? match.metadata.name : name;
  } catch {
    // The watch reports what is wrong.
    return name;
  }
}

/** The providerID wins over the metadata service, so that the controller reaches the same answer. */
function factsOf(node: Node, identity: Identity | undefined): MachineFacts | undefined {
  const providerId = node.spec?.providerID;
  const machine = providerId ? parseProviderId(providerId) : identity;
  if (!machine) return undefined;
  const keepLabel =
    identity?.isLifecycleApproximate && node.metadata.labels?.[LABELS.lifecycle] !== undefined;
  return { cloud: machine.cloud, id: machine.id, lifecycle: keepLabel ? undefined : identity?.lifecycle };
}

/** A VM that is recreated under its old name inherits the Node, with marks that were not meant for it. */
function liftInheritedMarks(node: Node, { instanceId }: Identity, idPattern: RegExp): Patch | undefined {
  const isInherited = (recordedId = ""): boolean => idPattern.test(recordedId) && recordedId !== instanceId;
  const owners = OWNERS.filter((owner) => isInherited(recordOf(node, owner)?.instanceId));
  return owners.length > 0 ? removeMarks(node, owners) : undefined;
}

/** The Node that the agent runs on, as last seen. */
export class OwnNode {
  readonly name: string;
  readonly informer: Informer<Node>;
  readonly #kube: KubeClient;
  readonly #outage: Outage;

  private constructor(name: string, kube: KubeClient, log: Log) {
    this.name = name;
    this.#kube = kube;
    this.#outage = new Outage(log, `Updating Node ${name}`);
    const options = { fieldSelector: `metadata.name=${name}`, log, pollMs: 10 * SECOND, watchSeconds: 120 };
    this.informer = new Informer(kube, NODES, options);
  }

  /** Waits only briefly for the API server: the sources must be read even while it is away. */
  static async watch(name: string, kube: KubeClient, log: Log, signal: AbortSignal): Promise<OwnNode> {
    const own = new OwnNode(await resolveName(kube, name), kube, log);
    void own.informer.run(signal);
    await Promise.race([own.informer.ready, sleep(API_WAIT_MS, signal)]);
    if (own.isAbsent) log.warn(`There is no Node ${name} yet. If none comes, check --node-name`);
    return own;
  }

  get node(): Node | undefined {
    return this.informer.get(this.name);
  }

  get isAbsent(): boolean {
    return this.informer.state === "current" && !this.node;
  }

  /** Sets labels, completes its record and removes inherited marks. False if that failed, and should be tried again. */
  async reconcile(
    identity: Identity | undefined,
    { machine, labelNode }: { machine: LocalMachine; labelNode: boolean },
    signal: AbortSignal,
  ): Promise<boolean> {
    const relabel = (node: Node): Patch | undefined => {
      const facts = labelNode && factsOf(node, identity);
      const labels = facts ? labelChanges(node, facts, machine.labelOptions) : {};
      return Object.keys(labels).length > 0 ? { metadata: { labels } } : undefined;
    };
    const unmark = (node: Node) => identity && liftInheritedMarks(node, identity, machine.instanceIdPattern);
    const complete = (node: Node) => identity && addInstanceId(node, identity.instanceId);
    try {
      for (const change of [unmark, complete, relabel]) {
        const known = this.node;
        if (known && !this.#kube.dryRun)
          this.informer.observe(await this.#kube.update(NODES, this.name, change, { known, signal }));
      }
      this.#outage.succeeded();
      return true;
    } catch (error) {
      if (!signal.aborted) this.#outage.failed(error);
      return false;
    }
  }
}
