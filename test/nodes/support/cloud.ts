import type { Pod } from "../../../src/api/objects.ts";
import { Informer } from "../../../src/kube/informer.ts";
import { PODS } from "../../../src/kube/resources.ts";
import { startAws } from "../../../src/sandbox/aws/cloud.ts";
import type { Cluster } from "../../../src/sandbox/cluster.ts";
import { Host } from "../../../src/sandbox/host.ts";
import type { MachineSpec } from "../../../src/sandbox/machine.ts";
import { CONTROLLER } from "../../../src/sandbox/sandbox.ts";
import { RealMachine } from "./machine.ts";
import { forward, GATEWAY } from "./network.ts";

/** The simulated AWS, with a real kubelet on each instance. */
export async function startRealAws(cluster: Cluster) {
  const { kube, log, signal } = cluster;
  const machines = new Map<string, RealMachine>();
  /** The last that was seen of every pod that there has been, by UID. */
  const pods = new Map<string, Pod>();
  const watch = new Informer(kube, PODS, { log });
  watch.onChange((pod) => pod && pods.set(pod.metadata.uid, pod));
  void watch.run(signal);

  function startKubelet(spec: MachineSpec) {
    const machine = new RealMachine(cluster, spec);
    machines.set(spec.nodeName, machine);
    return {
      joined: machine.powerOn(),
      stop: () => void machine.powerOff(),
      runningPods: () => [...pods.values()].filter((pod) => machine.containerOf(pod)),
    };
  }

  const host = new Host(
    { ...cluster, startKubelet },
    { agentFor: () => undefined, nodetideCallers: [CONTROLLER] },
  );
  const aws = await startAws({ host, bootSeconds: 0.5, resumeSeconds: 0.5 });
  const endpoint = await forward(GATEWAY, 4566, () => aws.env.AWS_ENDPOINT_URL);
  // As in EC2, one address answers each instance about itself.
  const metadataUrl = await forward(
    GATEWAY,
    1338,
    (caller) => [...machines.values()].find(({ address }) => address === caller)?.spec.metadataUrl,
  );

  const nowhere = "127.0.0.1:1";
  const extraEnv = (env: object) =>
    Object.entries({ GCE_METADATA_HOST: nowhere, AWS_EC2_METADATA_DISABLED: "true", ...env }).map(
      ([name, value]) => ({ name, value }),
    );
  const values = {
    awsRegion: aws.env.AWS_REGION,
    agent: { flags: { "metadata-url": metadataUrl }, extraEnv: extraEnv({}) },
    controller: {
      extraEnv: extraEnv({
        AWS_ENDPOINT_URL: endpoint,
        AWS_ACCESS_KEY_ID: CONTROLLER,
        AWS_SECRET_ACCESS_KEY: "sandbox",
        NODETIDE_GCP_ENDPOINT: `http://${nowhere}`,
      }),
    },
  };
  /** `values` point the chart at this cloud, and do nothing else. */
  return { aws, host, machines, pods, values };
}
