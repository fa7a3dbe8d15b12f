import { kubeletContract } from "../support/kubelet-contract.ts";
import { useRealCluster } from "./support/cluster.ts";
import { BUSYBOX } from "./support/images.ts";
import { RealMachine } from "./support/machine.ts";

const cluster = await useRealCluster(20);

kubeletContract(cluster, BUSYBOX, (spec) => {
  const machine = new RealMachine(cluster, spec);
  return {
    powerOn: () => machine.powerOn(),
    powerOff: () => machine.powerOff(),
    runs: (pod) => machine.containerOf(pod) !== undefined,
    hasSentSigterm: (pod) => machine.logsOf(pod).includes("SIGTERM"),
  };
});
