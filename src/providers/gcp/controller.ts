import type { ProviderId } from "../../api/provider-id.ts";
import { eachOf } from "../../runtime/collections.ts";
import type { Values } from "../../runtime/settings.ts";
import type { CloudController } from "../cloud.ts";
import type { ReplicaContext } from "../context.ts";
import { Compute } from "./client/compute.ts";
import { rethrowTerminal } from "./client/errors.ts";
import { lifecycleOf } from "./client/resources.ts";
import { clusterApiSettings, setUpClusterApi } from "./cluster-api/setup.ts";
import { gcpProvider } from "./provider.ts";
import { gcpEndpoint } from "./settings.ts";
import type { GcpGroup } from "./vms/reading.ts";
import { StoppedVms } from "./vms/stopped-vms.ts";

export const settings = { gcpEndpoint, ...clusterApiSettings };

export async function setUp(
  flags: Values<typeof settings>,
  replica: ReplicaContext,
): Promise<CloudController<GcpGroup>> {
  const compute = new Compute(replica.access, flags.gcpEndpoint);
  const runClusterApi = await setUpClusterApi(flags, replica);
  return {
    provider: (context) => gcpProvider(context, compute),
    async lifecycles(machines: Extract<ProviderId, { cloud: "gcp" }>[], signal) {
      const found = new Map<ProviderId, string | undefined>();
      await eachOf(machines, 10, async (machine) => {
        const vm = await compute.getVm({ ...machine, name: machine.id }, signal);
        found.set(machine, vm && lifecycleOf(vm));
      }).catch(rethrowTerminal);
      return machines.map((machine) => found.get(machine));
    },
    async run(context) {
      new StoppedVms(context, compute).start();
      await runClusterApi?.(context);
    },
  };
}
