import { CONDITIONS } from "../../api/conditions.ts";
import { isSized } from "../../api/node-group.ts";
import { hasProblem, rethrowExplained } from "../../cloud/gcp/errors.ts";
import { isMember, isNodeReady } from "../../inventory/inventory.ts";
import { eachOf } from "../../runtime/collections.ts";
import { fine, problem } from "../groups/conditions.ts";
import type { Step } from "../groups/driver.ts";
import type { Blueprints } from "./blueprints.ts";
import { type JoinTokens, liveTokenIdOf } from "./join-tokens.ts";
import type { GcpGroup } from "./reading.ts";

/** Shows a wrong template at once, and not only when the first VM is needed. */
export const checkTemplate = (blueprints: Blueprints): Step<GcpGroup> => ({
  condition: CONDITIONS.template,
  async run({ cloud: { spec }, term }) {
    try {
      const { machineType, properties } = await blueprints.get(spec, term.signal);
      const keepsDisk = properties.disks?.some(
        ({ autoDelete, initializeParams }) => initializeParams && !autoDelete,
      );
      const caveat = keepsDisk
        ? " A disk of each outlives it, and is billed: set autoDelete in the template."
        : "";
      return fine(keepsDisk ? "KeepsDisks" : "Found", `New VMs are ${machineType.name}.${caveat}`);
    } catch (error) {
      if (!hasProblem(error, "NotFound")) rethrowExplained(error);
      return problem("NoTemplate", `${error.message} Check spec.gcp.instanceTemplate and spec.gcp.zones.`);
    }
  },
});

/** An Auto Scaling group has a size of its own to fall back on. These VMs have none. */
export const requireSize: Step<GcpGroup> = {
  condition: CONDITIONS.sized,
  run: async ({ group }) =>
    isSized(group)
      ? undefined
      : problem("NoSize", "No VM is created or replaced. Set spec.replicas or spec.autoscaling."),
};

export const revokeTokens = (tokens: JoinTokens): Step<GcpGroup> => ({
  condition: CONDITIONS.joinTokens,
  async run({ cloud, machines, term, now }) {
    const spent = machines
      .filter((machine) => isNodeReady(machine.node) || !isMember(machine))
      .flatMap(({ id }) => cloud.vms.get(id) ?? [])
      .map((vm) => liveTokenIdOf(vm, now));
    await eachOf([...spent, ...cloud.spentTokenIds], 10, (id) => tokens.revoke(id, term.signal));
    return cloud.spec.join === "BootstrapToken"
      ? fine("Removed", "The tokens of the VMs that have joined are removed.")
      : undefined;
  },
});

export const reportDeletions: Step<GcpGroup> = {
  condition: CONDITIONS.deletions,
  async run({ status }) {
    const stuck = status.ledger?.gcp?.deletions?.find(({ failure }) => failure);
    return (
      stuck &&
      problem("DeleteFailed", `${stuck.name} could not be deleted, and is tried again. ${stuck.failure?.why}`)
    );
  },
};
