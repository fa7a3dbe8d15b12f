import { describe, expect, test } from "vitest";
import { diagnose } from "./diagnosis.ts";
import { Membership } from "./membership.ts";
import { machineSkipReason, ownersSkipReason } from "./skip-reasons.ts";

const at = (minute) => `2026-01-01T10:${String(minute).padStart(2, "0")}:00Z`;
const vm = (status, created = 0) => ({ id: "7", status, creationTimestamp: at(created) });
const node = ({ ready = "True", heard = 5, mark } = {}) => ({
  metadata: {
    creationTimestamp: at(1),
    annotations: mark && {
      "nodetide.io/agent-retirement": JSON.stringify({ v: 1, instanceId: mark.id, notices: [mark] }),
    },
  },
  status: { conditions: [{ type: "Ready", status: ready, lastHeartbeatTime: at(heard) }] },
});
const marked = (reason, id = "7") => node({ mark: { reason, id, eventId: "e" } });

describe("what has become of a Machine", () => {
  test.each([
    ["a running VM with its Node", vm("RUNNING"), node(), undefined],
    ["a VM that is merely unreachable", vm("RUNNING"), node({ ready: "Unknown" }), undefined],
    ["a VM under repair", vm("REPAIRING"), node({ ready: "Unknown" }), undefined],
    ["a revived VM that did join", vm("RUNNING", 3), node({ ready: "Unknown" }), undefined],
    ["a notice of maintenance", vm("RUNNING"), marked("Maintenance"), undefined],
    ["an earlier VM's preemption", vm("RUNNING"), marked("Preemption", "6"), undefined],
    ["a notice of preemption", vm("RUNNING"), marked("Preemption"), ["Preempted", false]],
    ["a stopping VM", vm("STOPPING"), node(), ["Stopped", false]],
    ["a stopped VM", vm("TERMINATED"), marked("Preemption"), ["Stopped", true]],
    ["no VM", undefined, node(), ["Deleted", true]],
    ["no Node", vm("RUNNING"), undefined, ["NodeLost", true]],
    ["a revived VM behind the old Node", vm("RUNNING", 9), node(), ["Revived", true]],
  ])("%s", (_, vm, node, expected) => {
    const loss = diagnose(vm, node);
    expect(loss && [loss.reason, loss.skipDrain]).toEqual(expected);
  });
});

const owner = { apiVersion: "cluster.x-k8s.io/v1beta2", kind: "MachineSet", uid: "set", controller: true };
const machine = (metadata = {}, status = { nodeRef: { name: "n" } }, clusterName = "prod") => ({
  metadata: { namespace: "a", ownerReferences: [owner], ...metadata },
  spec: { clusterName },
  status,
});
const annotated = (key) => ({ annotations: { [`cluster.x-k8s.io/${key}`]: "" } });

describe("a Machine is left alone", () => {
  const creation = (value) => ({ annotations: { "cluster.x-k8s.io/disable-machine-create": value } });
  const set = (metadata = {}) => ({ metadata: { uid: "set", ...metadata } });

  test("for no reason when it is a joined worker of a live MachineSet", () => {
    expect(machineSkipReason(machine()) ?? ownersSkipReason(machine(), { set: set() })).toBeUndefined();
  });

  test.each([
    ["control plane", machine({ labels: { "cluster.x-k8s.io/control-plane": "" } })],
    ["no MachineSet", machine({ ownerReferences: undefined })],
    ["no MachineSet", machine({ ownerReferences: [{ ...owner, controller: false }] })],
    ["no MachineSet", machine({ ownerReferences: [{ ...owner, kind: "MachinePool" }] })],
    ["no MachineSet", machine({ ownerReferences: [{ ...owner, apiVersion: "machine.openshift.io/v1" }] })],
    ["paused", machine(annotated("paused"))],
    ["skip-remediation", machine(annotated("skip-remediation"))],
    ["provisioning", machine({}, {})],
  ])("for its own sake: %s", (words, machine) => expect(machineSkipReason(machine)).toContain(words));

  test.each([
    ["MachineSet is gone", { set: undefined }],
    ["MachineSet is gone", { set: set({ uid: "namesake" }) }],
    ["MachineSet is paused", { set: set(annotated("paused")) }],
    ["MachineSet is being deleted", { set: set({ deletionTimestamp: at(0) }) }],
    ["may not create", { set: set(creation("true")) }],
    ["MachineDeployment is paused", { deployment: { metadata: {}, spec: { paused: true } } }],
    ["Cluster is paused", { cluster: { metadata: {}, spec: { paused: true } } }],
    ["Cluster is being deleted", { cluster: { metadata: { deletionTimestamp: at(0) } } }],
  ])("for its owners': %s", (words, owners) =>
    expect(ownersSkipReason(machine(), { set: set(), ...owners })).toContain(words),
  );

  test.each(["false", ""])('but not because disable-machine-create is "%s"', (value) =>
    expect(ownersSkipReason(machine(), { set: set(creation(value)) })).toBeUndefined(),
  );
});

describe("which Machines are this cluster's", () => {
  const [joined, lost] = [machine({ name: "joined" }), machine({ name: "lost" })];
  const namesake = machine({ namespace: "b" });
  const other = machine({}, undefined, "staging");
  const none = () => false;

  test("those of the Cluster that a Node belongs to, even after that Node has gone", () => {
    const membership = new Membership("staging");
    expect(membership.select([joined, lost, namesake, other], (one) => one === joined)).toEqual([
      joined,
      lost,
    ]);
    expect(membership.select([lost, namesake, other], none)).toEqual([lost]);
  });

  test("with no Node at all, those of the only Cluster of that name", () => {
    expect(new Membership("prod").select([lost, other], none)).toEqual([lost]);
    expect(new Membership("prod").select([lost, namesake], none)).toEqual([]);
  });

  test("never those of a namesake whose Nodes are healthy somewhere else", () => {
    const healthy = machine({}, { conditions: [{ type: "NodeHealthy", status: "True" }] });
    expect(new Membership("prod").select([lost, healthy], none)).toEqual([]);
  });
});
