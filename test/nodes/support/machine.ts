import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import type { Pod } from "../../../src/api/objects.ts";
import type { Cluster } from "../../../src/sandbox/cluster.ts";
import { API_SERVICE_ADDRESS } from "../../../src/sandbox/control-plane/arguments.ts";
import { kubeconfigText } from "../../../src/sandbox/control-plane/credentials.ts";
import { wellKnownLabels } from "../../../src/sandbox/kubelet/node-object.ts";
import type { MachineSpec } from "../../../src/sandbox/machine.ts";
import { Service } from "../../../src/sandbox/service.ts";
import { waitFor } from "../../support/wait.ts";
import { runningContainer } from "./cgroups.ts";
import { ARCHITECTURE, BUSYBOX, IMAGES } from "./images.ts";
import { addressesOf, GATEWAY, plugIn } from "./network.ts";
import { CNI_FOLDER, script } from "./paths.ts";

const containerdConfig = (folder: string) => `version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "${BUSYBOX}"
restrict_oom_score_adj = true
disable_apparmor = true
cni = { bin_dir = "${CNI_FOLDER}", conf_dir = "${folder}/cni" }
`;

const cniConfig = (subnet: string) => ({
  cniVersion: "1.0.0",
  name: "pods",
  plugins: [
    {
      type: "bridge",
      isGateway: true,
      ipam: { type: "host-local", subnet, routes: [{ dst: "10.0.0.0/8" }] },
    },
  ],
});

const kubeletConfig = ({ providerId, taints }: MachineSpec) => ({
  apiVersion: "kubelet.config.k8s.io/v1beta1",
  kind: "KubeletConfiguration",
  providerID: providerId,
  registerWithTaints: taints,
  containerRuntimeEndpoint: "unix:///run/containerd/containerd.sock",
  // The API server has no client certificate for a port-forward, and only this run's network leads here.
  authentication: { webhook: { enabled: false }, anonymous: { enabled: true } },
  authorization: { mode: "AlwaysAllow" },
  clusterDNS: [GATEWAY],
  resolvConf: "",
  volumePluginDir: "/var/lib/volume-plugins",
  makeIPTablesUtilChains: false,
  // The memory, swap and disk are the host's, and not this kubelet's to manage.
  cgroupsPerQOS: false,
  enforceNodeAllocatable: [],
  localStorageCapacityIsolation: false,
  failSwapOn: false,
  evictionHard: { "memory.available": "0%" },
  imageGCHighThresholdPercent: 100,
  oomScoreAdj: 0,
  // The defaults are 10 and 40, which make for long waits.
  nodeStatusUpdateFrequency: "2s",
  nodeLeaseDurationSeconds: 8,
});

let machines = 0;

/** A real kubelet and containerd, with a network, mounts and processes of their own. Its disk outlives a boot. */
export class RealMachine {
  readonly spec: MachineSpec;
  readonly address: string;
  readonly #number = ++machines;
  readonly #folder: string;
  readonly #service: Service;

  constructor({ workspace, controlPlane }: Cluster, spec: MachineSpec) {
    const { node, pods } = addressesOf(this.#number);
    this.spec = spec;
    this.address = node;
    this.#folder = join(workspace.folder, spec.id);
    const write = (name: string, content: string) => workspace.write(join(spec.id, name), content);
    write("containerd.toml", containerdConfig(this.#folder));
    write("cni/pods.conflist", JSON.stringify(cniConfig(pods)));
    const { ca, tokens } = controlPlane;
    const server = `https://${API_SERVICE_ADDRESS}`;
    const labels = Object.entries({
      ...wellKnownLabels({ ...spec, architecture: ARCHITECTURE }),
      ...spec.labels,
    });
    const args = [
      script("boot"),
      `--config=${write("kubelet.json", JSON.stringify(kubeletConfig(spec)))}`,
      `--kubeconfig=${write("kubeconfig", kubeconfigText({ server, ca, token: tokens.kubelet }))}`,
      `--hostname-override=${spec.nodeName}`,
      `--node-ip=${node}`,
      `--node-labels=${labels.map((pair) => pair.join("=")).join(",")}`,
    ];
    const { PATH, NODETIDE_TEST_CGROUPS } = process.env;
    const env = {
      PATH,
      NODETIDE_TEST_CGROUPS,
      IMAGES,
      GATEWAY,
      MACHINE: spec.id,
      ADDRESS: node,
      TMPDIR: this.#folder,
    };
    const launch = () => ({ command: "bash", args, env, cwd: this.#folder });
    this.#service = new Service(workspace, { name: spec.nodeName, launch });
  }

  async powerOn() {
    const earlier = this.#service.logs().length;
    const service = await this.#service.start();
    await waitFor(() => !service.pid || service.logs().includes("Waiting for eth0", earlier));
    if (!service.pid) throw new Error(`${this.spec.nodeName} did not boot:\n${service.tail()}`);
    plugIn(this.#number, service.pid);
  }

  /** Cuts the power, and waits until the machine's last process has ended. */
  async powerOff() {
    const { pid, exited } = this.#service;
    if (!pid) return;
    const init = Number(readFileSync(`/proc/${pid}/task/${pid}/children`, "utf8"));
    process.kill(init || pid, "SIGKILL");
    await exited;
  }

  /** A pod's first container as the kernel sees it, while it runs on this machine. */
  containerOf({ status }: Pod) {
    const id = status.containerStatuses?.[0].containerID?.replace("containerd://", "");
    return id ? runningContainer(this.spec.id, id) : undefined;
  }

  /** What a pod's containers have printed, for as long as the kubelet keeps it. */
  logsOf({ metadata: { namespace, name, uid } }: Pod) {
    const folder = join(this.#folder, "log/pods", `${namespace}_${name}_${uid}`);
    const files = existsSync(folder) ? readdirSync(folder, { recursive: true, encoding: "utf8" }) : [];
    return files
      .filter((file) => file.endsWith(".log"))
      .map((file) => readFileSync(join(folder, file), "utf8"))
      .join("");
  }
}
