import { readFileSync } from "node:fs";
import { dirname } from "node:path";
import { beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { parse, parseAllDocuments } from "yaml";
import { PREEMPTION_NOTICE } from "../../src/api/gce-marks.ts";
import { noticesOn } from "../../src/api/termination.ts";
import { NAMESPACES, NODE_GROUPS, NODES, SECRETS } from "../../src/kube/resources.ts";
import { computeAs, SPOT, ZONE } from "../support/compute.ts";
import { gcpGroup, preemptionStorm, watchGcpGroups, ZONES } from "../support/gcp-groups.ts";
import { CONTROLLER, deployment, retry, useSandbox, waitFor, withEnv } from "../support/sandbox.ts";

// A stock-out's condition lasts only as long as its back-off.
const timings = { NODETIDE_LAUNCH_BACKOFF: "1h", NODETIDE_RESYNC_INTERVAL: "1s" };
const sandbox = await useSandbox({ controller: withEnv(timings), agents: false });
const { gcp, kube, apply } = sandbox;
const { vmsOf, insertsOf, settled } = watchGcpGroups(sandbox);
const compute = computeAs(gcp);

const example = (name) => readFileSync(`examples/gcp/${name}`, "utf8");
// Every test runs with no more than the role that the docs give.
const ROLE = [...parse(example("role.yaml")).includedPermissions, "iam.serviceAccounts.actAs"];
Object.assign(gcp.settings, {
  permissions: { [CONTROLLER]: ROLE },
  pageSize: 2,
  preemptionSeconds: 0.5,
  longNoticeSeconds: 0,
});
// Nobody else removes a Node.
sandbox.host.deleteNodeAfterSeconds = undefined;

const zoneOf = (vm) => vm.zone.split("/").at(-1);
const vmNamed = (name) => gcp.instances().find((vm) => vm.name === name);
const inGroup = (name) => ({ nodeSelector: { "nodetide.io/node-group": name } });
const deletesOf = (name) =>
  gcp.calls.filter(
    ({ action, params }) => action === "compute.instances.delete" && params.path.endsWith(name),
  );

/** Waits for a failing condition with this reason, and returns its message. */
const complaint = (group, reason) =>
  retry(async () => {
    const { conditions } = (await kube.get(NODE_GROUPS, group)).status;
    expect(conditions).toContainEqual(expect.objectContaining({ status: "False", reason }));
    return conditions.find((one) => one.reason === reason).message;
  });

async function restartWith(changes) {
  Object.assign(timings, changes);
  await sandbox.controller.restart();
}

function setForTest(settings) {
  const before = Object.fromEntries(Object.keys(settings).map((key) => [key, gcp.settings[key]]));
  Object.assign(gcp.settings, settings);
  onTestFinished(() => void Object.assign(gcp.settings, before));
}

describe.concurrent("a group", () => {
  test("spreads Spot VMs over its zones, keeps its template's other fields, and scales both ways", async () => {
    const scheduling = { maxRunDuration: { seconds: "7200" }, instanceTerminationAction: "STOP" };
    await compute.addTemplate("limited", { scheduling, labels: { team: "a" } });
    await apply(gcpGroup("spread", { replicas: 2 }, { instanceTemplate: "limited" }));
    const [first] = await settled("spread", 2);
    expect(vmsOf("spread").map(zoneOf).sort()).toEqual(ZONES);
    expect(vmNamed(first).scheduling).toEqual({
      ...scheduling,
      ...SPOT,
      instanceTerminationAction: "DELETE",
      preemptionNoticeDuration: { seconds: "120" },
    });
    expect(vmNamed(first).labels).toEqual({
      team: "a",
      "nodetide-cluster": "sandbox",
      "nodetide-cluster-uid": (await kube.get(NAMESPACES, "kube-system")).metadata.uid,
      "nodetide-group": "spread",
      "nodetide-template": "limited",
      "nodetide-template-id": expect.stringMatching(/^\d+$/),
    });

    await sandbox.kubectl("scale", "nodegroup", "spread", "--replicas=3");
    await settled("spread", 3);
    await apply(deployment("spread", { replicas: 3, ...inGroup("spread") }));
    await sandbox.readyPods("spread", 3);
    await sandbox.kubectl("scale", "nodegroup", "spread", "--replicas=1");
    await settled("spread", 1);
    await sandbox.readyPods("spread", 3);
  });

  test("of Standard VMs is refused an action, and inherits none from a Spot template", async () => {
    const standard = { provisioningModel: "Standard", instanceTemplate: "spot" };
    await expect(
      apply(gcpGroup("plain", {}, { ...standard, instanceTerminationAction: "Delete" })),
    ).rejects.toThrow("for Spot VMs only");
    await compute.addTemplate("spot", { scheduling: { ...SPOT, instanceTerminationAction: "DELETE" } });
    await apply(gcpGroup("plain", { replicas: 1 }, standard));
    const [name] = await settled("plain", 1);
    expect(vmNamed(name).scheduling).toEqual({
      provisioningModel: "STANDARD",
      preemptible: false,
      automaticRestart: true,
      onHostMaintenance: "MIGRATE",
    });
  });

  test.for([
    ["preempted and deleted", "gone", "Delete", (vm) => gcp.interrupt(vm.id, "preempt")],
    ["preempted and stopped", "halted", "Stop", (vm) => gcp.interrupt(vm.id, "preempt")],
    ["deleted in the console", "console", "Delete", (vm) => compute.delete(vm.name, zoneOf(vm))],
  ])(
    "replaces a VM that is %s with no word from an agent, and frees its pod",
    async ([, group, action, lose]) => {
      await apply(
        gcpGroup(group, { replicas: 1 }, { instanceTerminationAction: action }),
        deployment(group, inGroup(group)),
      );
      const [old] = await settled(group, 1);
      await sandbox.readyPods(group, 1);
      await lose(vmNamed(old));
      const [replacement] = await settled(group, 1, [old]);
      expect(await sandbox.podsOn(old)).toEqual([]);
      expect((await sandbox.readyPods(group, 1))[0].spec.nodeName).toBe(replacement);
      expect(insertsOf(group)).toHaveLength(2);
    },
  );

  test("moves on from a zone that is out of stock, and leaves no token behind", async () => {
    await compute.addTemplate("scarce", { machineType: "n2-standard-2" });
    gcp.settings.stockOuts.push({ zone: ZONES[0], machineType: "n2-standard-2" });
    await apply(gcpGroup("scarce", { replicas: 2 }, { instanceTemplate: "scarce", join: "BootstrapToken" }));
    await settled("scarce", 2);
    expect(vmsOf("scarce").map(zoneOf)).toEqual([ZONES[1], ZONES[1]]);
    const tokens = insertsOf("scarce").map(({ params }) => params.body.metadata.items.at(-1).value);
    expect(new Set(tokens).size).toBe(3);
    for (const token of tokens) {
      const secret = { namespace: "kube-system", name: `bootstrap-token-${token.split(".")[0]}` };
      await retry(async () => expect(await kube.get(SECRETS, secret)).toBeUndefined());
    }
  });

  test("of Standard VMs takes over while Spot is out, as in the example", async () => {
    await compute.addTemplate("large", { machineType: "n2-standard-8" });
    gcp.settings.stockOuts.push({ provisioningModel: "SPOT", machineType: "n2-standard-8" });
    const text = example("spot-with-fallback.yaml").replaceAll(
      "instanceTemplate: workers",
      "instanceTemplate: large",
    );
    await apply(...parseAllDocuments(text).map((document) => document.toJS()));
    await retry(async () => {
      for (const name of ["batch-spot", "batch-standard"])
        expect((await kube.get(NODE_GROUPS, name)).status.templates).toHaveLength(3);
    });
    await apply(deployment("large", { cpu: "6" }));
    expect(await complaint("batch-spot", "StockOut")).toContain("spec.gcp.zones");
    const [pod] = await sandbox.readyPods("large", 1);
    expect(await settled("batch-standard", 1)).toEqual([pod.spec.nodeName]);
    expect(new Set(insertsOf("batch-spot").map(({ params }) => params.path)).size).toBe(3);

    await sandbox.kubectl("delete", "deployment", "large");
    await kube.patch(NODE_GROUPS, "batch-standard", { spec: { autoscaling: { scaleDownAfter: "1s" } } });
    await settled("batch-standard", 0);
  });

  test("retains its VMs for a namesake, which deletes them and no others", async () => {
    const strangers = {
      "other-cluster": { "nodetide-cluster": "another", "nodetide-group": "kept" },
      "no-cluster": { "nodetide-group": "kept" },
    };
    for (const [name, labels] of Object.entries(strangers))
      await compute.insert({ name, labels, scheduling: SPOT });
    await apply(gcpGroup("kept", { replicas: 2 }), deployment("kept", inGroup("kept")));
    const retained = await settled("kept", 2);
    await sandbox.readyPods("kept", 1);
    await sandbox.kubectl("delete", "nodegroup", "kept");

    await apply(gcpGroup("kept", { replicas: 2 }, { zones: ["us-central1-c"], deletionPolicy: "Delete" }));
    expect(await settled("kept", 2)).toEqual(retained);
    await sandbox.kubectl("delete", "nodegroup", "kept");
    expect(vmsOf("kept")).toEqual([]);
    for (const name of retained) expect(await kube.get(NODES, name)).toBeUndefined();
    expect(Object.keys(strangers).map((name) => vmNamed(name).status)).toEqual(["RUNNING", "RUNNING"]);
    expect(insertsOf("kept")).toHaveLength(2);
  });

  test("deletes no VM while it is paused, even when it is deleted itself", async () => {
    const declare = (paused) =>
      apply(gcpGroup("held", { replicas: 1, paused }, { deletionPolicy: "Delete" }));
    await declare(false);
    await settled("held", 1);
    await declare(true);
    await sandbox.kubectl("delete", "nodegroup", "held", "--wait=false");
    expect(await complaint("held", "Paused")).toContain("deletion waits");
    expect((await kube.get(NODE_GROUPS, "held")).status.ledger).toMatchObject({ target: 1, removals: [] });
    await kube.patch(NODE_GROUPS, "held", { spec: { paused: false } });
    await waitFor(async () => !(await kube.get(NODE_GROUPS, "held")));
    expect(vmsOf("held")).toEqual([]);
  });

  test("says that it has no size", async () => {
    await apply(gcpGroup("sizeless", {}));
    expect(await complaint("sizeless", "NoSize")).toContain("spec.replicas");
    await sandbox.kubectl("delete", "nodegroup", "sizeless");
  });

  test("says what is wrong with a template, and with a VM that cannot be deleted", async () => {
    await apply(gcpGroup("typo", { replicas: 0 }, { instanceTemplate: "wrokers" }));
    expect(await complaint("typo", "NoTemplate")).toContain("spec.gcp.instanceTemplate");
    const labels = { "nodetide-cluster": "sandbox", "nodetide-group": "typo" };
    await compute.insert({ name: "protected", labels, deletionProtection: true });
    expect(await complaint("typo", "DeleteFailed")).toContain("protected against deletion");
    await sandbox.kubectl("delete", "nodegroup", "typo");
  });

  test("is not needed for a VM's labels, nor to free the volumes of one that is off", async () => {
    await compute.insert({ name: "by-hand", scheduling: SPOT });
    await retry(async () =>
      expect((await kube.get(NODES, "by-hand")).metadata.labels).toMatchObject({
        "nodetide.io/instance-id": "by-hand",
        "nodetide.io/lifecycle": "spot",
      }),
    );
    const isOut = async () =>
      (await kube.get(NODES, "by-hand")).spec.taints?.some(({ key }) => key.endsWith("out-of-service")) ??
      false;
    await compute.stop("by-hand");
    await waitFor(isOut);
    await compute.call("POST", `zones/${ZONE}/instances/by-hand/start`);
    await waitFor(async () => !(await isOut()));
  });
});

describe("with agents", () => {
  test("the replacement is there before the preempted VM has gone, and a managed group's VM is left to it", async () => {
    sandbox.setAgents(true);
    await compute.addTemplate("managed", { scheduling: SPOT });
    const manager = { name: "managed", instanceTemplate: "global/instanceTemplates/managed", targetSize: 1 };
    await compute.call("POST", `zones/${ZONE}/instanceGroupManagers`, manager);
    await apply(gcpGroup("noticed", { replicas: 1 }), deployment("noticed", inGroup("noticed")));
    const [old] = await settled("noticed", 1);
    await sandbox.readyPods("noticed", 1);
    const member = gcp.instances().find(({ name }) => name.startsWith("managed-"));

    await waitFor(
      async () => (await kube.get(NODES, old)).metadata.annotations[PREEMPTION_NOTICE] === "120s",
    );
    const noticeOn = (name) =>
      retry(async () => {
        const [{ since, deadline }] = noticesOn(await kube.get(NODES, name));
        return Math.ceil((Date.parse(deadline) - Date.parse(since)) / 30_000) * 30;
      });
    const notices = Promise.all([old, member.name].map(noticeOn));

    // The notice alone, so that nothing but the agent's mark can tell the controller.
    for (const { id } of [vmNamed(old), member]) gcp.metadataOf(id).update({ preempted: true });
    expect(await notices).toEqual([120, 30]);
    const [replacement] = await settled("noticed", 1, [old]);
    await waitFor(async () => (await sandbox.readyPods("noticed", 1))[0].spec.nodeName === replacement);
    expect(insertsOf("noticed")[1].at).toBeLessThanOrEqual(deletesOf(old)[0].at);

    await waitFor(async () => (await kube.get(NODES, member.name)).spec.unschedulable === true);
    gcp.interrupt(member.id, "preempt");
    await apply(deployment("returned", { nodeSelector: { "kubernetes.io/hostname": member.name } }));
    await sandbox.readyPods("returned", 1);
    sandbox.setAgents(false);
    expect(vmNamed(member.name).id).not.toBe(member.id);
    expect(deletesOf(member.name)).toEqual([]);
  });

  test("the example start-up script joins with the VM's token", async () => {
    const values = {
      "nodetide-join-token": "abcdef.0123456789abcdef",
      "kubeadm-endpoint": "api:6443",
      "kubeadm-ca-hash": "sha256:00",
    };
    const items = Object.entries(values).map(([key, value]) => ({ key, value }));
    await compute.insert({ name: "scripted", metadata: { items } });
    const server = await waitFor(() => gcp.metadataOf(vmNamed("scripted").id));
    const bin = dirname(sandbox.workspace.write("kubeadm/kubeadm", '#!/bin/sh\ncat "$3"\n', 0o700));
    const env = { GCE_METADATA_HOST: server.host, KUBERNETES_DIR: bin, PATH: `${bin}:${process.env.PATH}` };
    const config = parse(await sandbox.output("examples/gcp/startup.sh", [], { env }));
    const patch = readFileSync(
      `${config.patches.directory}/kubeletconfiguration-shutdown+merge.yaml`,
      "utf8",
    );
    expect(parse(patch)).toEqual({ shutdownGracePeriod: "25s", shutdownGracePeriodCriticalPods: "10s" });
    expect(config).toMatchObject({
      discovery: { bootstrapToken: { token: values["nodetide-join-token"], apiServerEndpoint: "api:6443" } },
      nodeRegistration: { kubeletExtraArgs: [{ value: `gce://sandbox/${ZONE}/scripted` }] },
    });
    await compute.delete("scripted");
  });
});

describe("when the cloud fails", () => {
  beforeAll(() => restartWith({ NODETIDE_LAUNCH_BACKOFF: "1s" }));

  test("a missing permission and a quota become conditions, and the group recovers", async () => {
    setForTest({
      permissions: { [CONTROLLER]: ROLE.filter((one) => one !== "compute.disks.create") },
      quotas: { PREEMPTIBLE_CPUS: 0 },
    });
    await apply(gcpGroup("refused", { replicas: 1 }));
    expect(await complaint("refused", "PermissionDenied")).toContain("Grant compute.disks.create");
    gcp.settings.permissions = { [CONTROLLER]: ROLE };
    expect(await complaint("refused", "QuotaExceeded")).toContain("PREEMPTIBLE_CPUS");
    gcp.settings.quotas = {};
    await settled("refused", 1);
  });

  test("a lost reply, a lagging listing and an operation that cannot be read make no second VM", async () => {
    const faults = [
      { kind: "lostReply", action: "compute.instances.create", count: 1 },
      { kind: "serverError", action: "compute.zoneOperations.get" },
      { kind: "rateLimit", action: "compute.instances.delete", count: 2 },
    ];
    setForTest({ faults, listLagSeconds: 2, shutdownSeconds: 2 });
    await apply(gcpGroup("flaky", { replicas: 2 }));
    const names = await settled("flaky", 2);
    await sandbox.kubectl("scale", "nodegroup", "flaky", "--replicas=1");
    const [kept] = await settled("flaky", 1);
    expect([...new Set(insertsOf("flaky").map(({ params }) => params.body.name))].sort()).toEqual(names);
    const deletes = deletesOf(names.find((name) => name !== kept));
    expect(deletes.map(({ error }) => error)).toEqual(["rateLimitExceeded", "rateLimitExceeded", undefined]);
  });

  test("pods are freed even if their Node is deleted before nodetide has seen the VM go", async () => {
    await apply(gcpGroup("orphans", { replicas: 1 }), deployment("orphans", inGroup("orphans")));
    const [old] = await settled("orphans", 1);
    await sandbox.readyPods("orphans", 1);
    setForTest({ faults: [{ kind: "serverError", action: "compute.instances.list" }] });
    await compute.delete(old);
    await waitFor(() => !vmNamed(old));
    await kube.delete(NODES, old);
    // Kubernetes itself would take 40 s at the least.
    await retry(async () => expect(await sandbox.podsOn(old)).toEqual([]), { timeoutMs: 35_000 });
  });

  test("a VM that joins and goes while the controller is down leaves no Node", async () => {
    // An earlier test's group may still be replacing a VM.
    const crash = async ({ action, params }) => {
      if (action === "compute.instances.create" && params.body.name.startsWith("unseen-"))
        await sandbox.controller.kill();
    };
    setForTest({ afterCall: crash });
    await apply(gcpGroup("unseen", { replicas: 1 }));
    const { id, name } = await waitFor(() => vmsOf("unseen")[0]);
    await sandbox.readyNode(name);
    gcp.interrupt(id, "preempt");
    await waitFor(() => !vmNamed(name));
    gcp.settings.afterCall = undefined;
    await sandbox.controller.start();
    await settled("unseen", 1, [name]);
  });

  test("after preemptions with the controller killed in mid-call, VMs, Nodes and sizes agree", async () => {
    const { kills, surplusVms } = await preemptionStorm(sandbox, { size: 4, preemptions: 10, seed: 1 });
    expect(kills).toBeGreaterThan(0);
    expect(surplusVms).toBe(0);
  });

  test("VMs with an expired token in their template are deleted, and after three rounds no more are made", async () => {
    await restartWith({ NODETIDE_JOIN_TIMEOUT: "1s", NODETIDE_LAUNCH_BACKOFF: "200ms" });
    await kube.create(SECRETS, {
      metadata: { name: "bootstrap-token-baked0", namespace: "kube-system" },
      type: "bootstrap.kubernetes.io/token",
      stringData: {
        "token-id": "baked0",
        "token-secret": "0123456789abcdef",
        "usage-bootstrap-authentication": "true",
        expiration: "2020-01-01T00:00:00Z",
      },
    });
    const items = [{ key: "startup-script", value: "kubeadm join --token baked0.0123456789abcdef" }];
    await compute.addTemplate("baked", { metadata: { items } });
    await apply(gcpGroup("baked", { replicas: 1 }, { instanceTemplate: "baked" }));
    await complaint("baked", "NeverJoined");
    await waitFor(async () => {
      const { backoff, removals, gcp: calls } = (await kube.get(NODE_GROUPS, "baked")).status.ledger;
      expect([backoff.joinFailures, removals, calls.deletions]).toEqual([3, [], []]);
      return backoff.until < Date.now();
    });
    expect(vmsOf("baked")).toEqual([]);
    expect(insertsOf("baked")).toHaveLength(3);
  });
});
