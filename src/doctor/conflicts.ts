// Other programs that do what nodetide does.

import { isSized, type NodeGroup } from "../api/node-group.ts";
import { about, type Finding } from "../providers/checks.ts";
import {
  handlesInterruptions,
  type Installation,
  type Program,
  settingOf,
} from "../providers/installation.ts";
import { someGroups } from "../report/words.ts";

const usesClusterAutoscaler = ({ spec }: NodeGroup): boolean =>
  spec.autoscaling?.engine === "ClusterAutoscaler";

function checkClusterAutoscaler(program: Program, groups: readonly NodeGroup[]): Finding {
  const { ok, warning, error } = about("second-autoscaler", program.title);
  const builtin = groups.filter((group) => group.spec.autoscaling && !usesClusterAutoscaler(group));
  if (settingOf(program, "cloud-provider") === "externalgrpc") {
    if (builtin.length === 0) return ok("cluster-autoscaler works through externalgrpc.");
    const message = `cluster-autoscaler and nodetide's own autoscaler (for ${someGroups(builtin)}) can both add a node for one pod.`;
    return warning(message, "Use one engine, or keep each pod to the groups of one.");
  }
  const sized = groups.filter(isSized);
  if (sized.length === 0) return ok("cluster-autoscaler runs, and nodetide sizes no group.");
  return error(
    `cluster-autoscaler sizes groups by itself, and nodetide sizes ${someGroups(sized)}. They undo each other on any group that they share.`,
    "Stop it, keep it to other groups, or run it with --cloud-provider=externalgrpc and engine: ClusterAutoscaler.",
  );
}

function checkKarpenter({ title }: Program, groups: readonly NodeGroup[]): Finding {
  const { ok, warning } = about("second-autoscaler", title);
  const autoscaled = groups.filter(({ spec }) => spec.autoscaling);
  if (autoscaled.length === 0) return ok("Karpenter runs, and nodetide autoscales no group.");
  const message = `Karpenter and nodetide (for ${someGroups(autoscaled)}) can both add a node for one pod.`;
  return warning(message, "Keep each pod to the nodes of one, with taints or node selectors.");
}

function checkHandler({ title }: Program, installation: Installation): Finding {
  const { ok, error } = about("second-handler", title);
  if (!handlesInterruptions(installation))
    return ok("A termination handler runs, and nodetide leaves interruptions to it.");
  return error(
    "A second termination handler runs. Both drain and send webhooks, and one can complete a hook while the other drains.",
    "Uninstall it, or leave interruptions to it: agent.enabled=false and no controller.queueUrl.",
  );
}

export function checkConflicts(installation: Installation, groups: readonly NodeGroup[]): Finding[] {
  const running = (pattern: RegExp): Program[] => {
    const found = installation.others.filter(
      ({ identity, pods }) => pods.wanted > 0 && pattern.test(identity),
    );
    // A sidecar shares its workload's name.
    return found.filter(({ title }, index) => found.findIndex((one) => one.title === title) === index);
  };
  const autoscalers = [
    ...running(/cluster-autoscaler/).map((program) => checkClusterAutoscaler(program, groups)),
    ...running(/karpenter/).map((program) => checkKarpenter(program, groups)),
  ];
  const handlers = running(/node-termination-handler/).map((program) => checkHandler(program, installation));
  return [
    ...(autoscalers.length > 0
      ? autoscalers
      : [about("second-autoscaler", "cluster").ok("No other autoscaler runs.")]),
    ...(handlers.length > 0
      ? handlers
      : [about("second-handler", "cluster").ok("No other termination handler runs.")]),
  ];
}
