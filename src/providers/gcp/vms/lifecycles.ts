import type { Compute } from "../client/compute.ts";
import { rethrowExplained } from "../client/errors.ts";
import { lifecycleOf } from "../client/resources.ts";
import { eachOf } from "../../../runtime/collections.ts";
import type { MachineLookup, MachineOf } from "../../../controller/nodes/labels/lookup.ts";

/** For the labeller: any VM's lifecycle, whoever created it. */
export const lifecycleLookup =
  (compute: Compute): MachineLookup<MachineOf<"gcp">> =>
  async (machines, signal) => {
    const found = new Map<MachineOf<"gcp">, string | undefined>();
    await eachOf(machines, 10, async (machine) => {
      const vm = await compute.getVm({ ...machine, name: machine.id }, signal);
      found.set(machine, vm && lifecycleOf(vm));
    }).catch(rethrowExplained);
    return machines.map((machine) => found.get(machine));
  };
