import { expect, test } from "vitest";
import { kubeletSettingsIn } from "./kubelet-settings.ts";

const TEAM = {
  labels: { team: "a" },
  taints: [{ key: "gpu", value: "yes", effect: "NoSchedule" }],
  maxPods: 50,
};
const FLAGS = "--node-labels=team=a --register-with-taints=gpu=yes:NoSchedule --max-pods=50";

test.each([
  ["bootstrap.sh", `#!/bin/bash\n/etc/eks/bootstrap.sh prod \\\n  --kubelet-extra-args '${FLAGS}'`],
  [
    "quoted flags",
    `#!/bin/sh\nkubelet --node-labels "team=a" --register-with-taints='gpu=yes:NoSchedule' --max-pods 50`,
  ],
  ["Windows", `<powershell>\n& $EKSBootstrapScriptFile -KubeletExtraArgs "${FLAGS}"\n</powershell>`],
  ["eksctl", "#cloud-config\n    NODE_LABELS=team=a\n    NODE_TAINTS=gpu=yes:NoSchedule\n    MAX_PODS=50"],
  [
    "nodeadm",
    `MIME-Version: 1.0
Content-Type: multipart/mixed; boundary="B"

--B
Content-Type: application/node.eks.aws

---
apiVersion: node.eks.aws/v1alpha1
kind: NodeConfig
spec:
  kubelet:
    config:
      maxPods: 50
      registerWithTaints: [{key: gpu, value: "yes", effect: NoSchedule}]
    flags:
      - "--node-labels=team=a"
--B--`,
  ],
  [
    "Bottlerocket",
    `[settings.kubernetes]\nmax-pods = 50\n[settings.kubernetes.node-labels]\nteam = "a"\n[settings.kubernetes.node-taints]\ngpu = ["yes:NoSchedule"]`,
  ],
])("reads what %s gives", (_, userData) => {
  expect(kubeletSettingsIn(userData)).toMatchObject(TEAM);
});

test.each([
  ["a comment", `#!/bin/sh\n# bootstrap.sh ${FLAGS}`],
  ["a variable", "#!/bin/sh\nbootstrap.sh --node-labels=id=$ID,$MORE --register-with-taints=$TAINTS"],
  ["a branch", `#!/bin/sh\nif [ "$LIFECYCLE" = spot ]; then\n  bootstrap.sh ${FLAGS}\nfi`],
  ["a broken document", `kind: NodeConfig\nspec: ${"[".repeat(10_000)}`],
])("takes nothing from %s", (_, userData) => {
  expect(kubeletSettingsIn(userData)).toEqual({ labels: {}, taints: [] });
});

test("reads on after a branch", () => {
  expect(kubeletSettingsIn(`if true; then a; fi\ncase $A in\nesac\nbootstrap.sh ${FLAGS}`)).toEqual(TEAM);
});
