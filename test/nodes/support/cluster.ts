import { startCluster } from "../../../src/sandbox/cluster.ts";
import { API_SERVICE_ADDRESS } from "../../../src/sandbox/control-plane/arguments.ts";
import { clusterHarness, tieToTests } from "../../support/cluster.ts";
import { buildBusybox } from "./images.ts";
import { forward, startNetwork } from "./network.ts";

/** A control plane that real machines can join, for one file. */
export async function useRealCluster(nodeGraceSeconds: number) {
  const stopNetwork = startNetwork();
  await buildBusybox();
  const cluster = await startCluster({
    nodeGraceSeconds,
    apiServerArgs: ["--kubelet-preferred-address-types=InternalIP"],
    controllerManagerArgs: [
      "--controllers=endpointslice-controller,root-ca-certificate-publisher-controller",
      "--root-ca-file=pki/ca.crt",
    ],
  });
  // In place of kube-proxy.
  await forward(API_SERVICE_ADDRESS, 443, () => cluster.controlPlane.server);
  tieToTests({ workspace: cluster.workspace, close: () => cluster.close().finally(stopNetwork) });
  return clusterHarness(cluster);
}
