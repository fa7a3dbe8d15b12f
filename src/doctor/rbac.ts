// Asks the API server whether each process may do what its settings and the NodeGroups call for.

import { isManaged, isSized, type NodeGroup, usesBootstrapTokens } from "../api/node-group.ts";
import type { KubeClient } from "../kube/client.ts";
import { about, type Finding } from "../providers/checks.ts";
import { type Installation, isFound, isOn, type Program, settingOf } from "../providers/installation.ts";

interface Need {
  /** What it is for, and the chart's value that grants it. */
  purpose: string;
  value: string;
  /** Verbs by resource, written as kubectl takes it: `nodegroups.nodetide.io/status`. */
  rights: Record<string, string[]>;
  namespace?: string;
  name?: string;
}

const READ = ["list", "watch"];
const GROUPS = "nodegroups.nodetide.io";

const drainRights = (program: Program | undefined): Need["rights"] => ({
  nodes: ["get", "patch"],
  pods: program && isOn(program, "delete-blocked-pods") ? ["list", "delete"] : ["list"],
  "pods/eviction": ["create"],
});

const PLANNER_RIGHTS = {
  pods: READ,
  namespaces: READ,
  persistentvolumes: READ,
  persistentvolumeclaims: READ,
  "daemonsets.apps": READ,
  "poddisruptionbudgets.policy": READ,
  "storageclasses.storage.k8s.io": READ,
  "csinodes.storage.k8s.io": READ,
};

function agentNeeds(agent: Program): Need[] {
  const needs: Need[] = [
    { purpose: "its Node", value: "agent.enabled", rights: { nodes: ["get", "list", "patch"] } },
  ];
  if (agent.readsNotices && !isOn(agent, "mark-only") && !isOn(agent, "cordon-only")) {
    needs.push({ purpose: "drains", value: "agent.mode=drain", rights: drainRights(agent) });
  }
  return needs;
}

function groupNeeds(groups: readonly NodeGroup[]): (Need | false)[] {
  const value = "controller.nodeGroups=all";
  return [
    groups.length > 0 && {
      purpose: "NodeGroups",
      value: groups.some(isManaged) ? value : "controller.nodeGroups=tags",
      rights: { [GROUPS]: ["get", ...READ], [`${GROUPS}/status`]: ["update"] },
    },
    groups.some(isManaged) && {
      purpose: "groups with a size or a pool",
      value,
      rights: {
        ...drainRights(undefined),
        [GROUPS]: ["patch"],
        nodes: ["get", "patch", "delete"],
        pods: ["list", "delete"],
      },
    },
    groups.some(isSized) && { purpose: "sizing", value, rights: PLANNER_RIGHTS },
    groups.some(({ spec }) => spec.disruption?.startBeforeEvict) && {
      purpose: "spec.disruption.startBeforeEvict",
      value: "controller.startBeforeEvict=true",
      rights: {
        pods: ["get", "patch"],
        services: READ,
        "deployments.apps": ["get", ...READ],
        "replicasets.apps": ["get"],
      },
    },
    groups.some(usesBootstrapTokens) && {
      purpose: "join tokens",
      value: "controller.bootstrapTokens=true",
      rights: { secrets: ["create", "delete"] },
      namespace: "kube-system",
    },
  ];
}

/** Without a program, what a controller with default settings needs. */
function controllerNeeds(controller: Program | undefined, groups: readonly NodeGroup[]): Need[] {
  const on = (flag: string): boolean => !controller || isOn(controller, flag, true);
  const base = { value: "controller.enabled" };
  const needs: (Need | false | undefined)[] = [
    { ...base, purpose: "Nodes and Events", rights: { nodes: ["list"], events: ["create"] } },
    controller &&
      isOn(controller, "leader-elect") && {
        ...base,
        purpose: "leader election",
        rights: { "leases.coordination.k8s.io": ["get", "update"] },
        namespace: settingOf(controller, "leader-elect-namespace") ?? controller.namespace,
        name: settingOf(controller, "leader-elect-lease-name") ?? "nodetide-controller",
      },
    on("label-nodes") && {
      purpose: "labels",
      value: "controller.labels=true",
      rights: { nodes: ["get", "patch"] },
    },
    (on("finish-drains") || controller?.readsNotices) && {
      purpose: "drains",
      value: "controller.finishDrains or controller.queueUrl",
      rights: drainRights(controller),
    },
    controller &&
      settingOf(controller, "node-group-auto-discovery") !== undefined && {
        purpose: "discovery",
        value: "controller.autoDiscovery",
        rights: { [GROUPS]: ["list", "create", "patch", "delete"] },
      },
    ...groupNeeds(groups),
  ];
  return needs.flatMap((need) => need || []);
}

/** A review is a question: the API server stores nothing. Without a program, it is about the caller. */
async function isAllowed(kube: KubeClient, resourceAttributes: object, program?: Program): Promise<boolean> {
  const who = program && {
    user: `system:serviceaccount:${program.namespace}:${program.serviceAccount}`,
    groups: ["system:serviceaccounts", `system:serviceaccounts:${program.namespace}`, "system:authenticated"],
  };
  const path = `/apis/authorization.k8s.io/v1/${who ? "" : "self"}subjectaccessreviews`;
  const body = { spec: { resourceAttributes, ...who } };
  return (await kube.request<{ status: { allowed: boolean } }>({ method: "POST", path, body })).status
    .allowed;
}

async function missingFor(
  kube: KubeClient,
  { rights, namespace, name }: Need,
  program?: Program,
): Promise<string[]> {
  const asked = Object.entries(rights).flatMap(([kind, verbs]) =>
    verbs.map(async (verb) => {
      const [, resource, group, subresource] = /^([^./]+)(?:\.([^/]+))?(?:\/(.+))?$/.exec(kind) ?? [];
      const allowed = await isAllowed(kube, { verb, resource, group, subresource, namespace, name }, program);
      return allowed ? [] : [`${verb} ${kind}`];
    }),
  );
  return (await Promise.all(asked)).flat();
}

async function checkNeeds(kube: KubeClient, needs: Need[], program?: Program): Promise<Finding[]> {
  const subject = program
    ? `service account ${program.namespace}/${program.serviceAccount}`
    : "your kubeconfig's user";
  const { ok, error, skipped } = about("rbac", subject);
  const check = async (need: Need): Promise<Finding[]> => {
    const missing = await missingFor(kube, need, program);
    if (missing.length === 0) return [];
    const fix = `Allow that in RBAC. The chart does so with ${need.value}.`;
    return [error(`May not ${missing.join(", ")}, which it needs for ${need.purpose}.`, fix)];
  };
  try {
    const findings = (await Promise.all(needs.map(check))).flat();
    return findings.length > 0 ? findings : [ok("It has the rights that it needs.")];
  } catch (failure) {
    return [skipped(failure)];
  }
}

export async function checkRbac(
  kube: KubeClient,
  installation: Installation,
  groups: readonly NodeGroup[],
): Promise<Finding[]> {
  if (!isFound(installation)) return checkNeeds(kube, controllerNeeds(undefined, groups));
  const findings = await Promise.all([
    ...installation.agents.map((agent) => checkNeeds(kube, agentNeeds(agent), agent)),
    ...installation.controllers.map((one) => checkNeeds(kube, controllerNeeds(one, groups), one)),
  ]);
  return findings.flat();
}
