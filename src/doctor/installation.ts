import { about, type Finding } from "../providers/checks.ts";
import { type Installation, isFound, isOn } from "../providers/installation.ts";

export function checkMarkOnly({ agents, controllers }: Installation): Finding[] {
  if (controllers.some((controller) => isOn(controller, "finish-drains", true))) return [];
  return agents
    .filter((agent) => isOn(agent, "mark-only") && agent.readsNotices)
    .map(({ title }) =>
      about("install", title).warning(
        "It only marks its node, and no controller finishes drains, so no pod is evicted within its budget.",
        "Set controller.finishDrains=true, or agent.mode=drain.",
      ),
    );
}

export function checkInstallation(installation: Installation): Finding[] {
  if (!isFound(installation)) {
    const fix =
      "Install the chart, unless you run nodetide in another way. The other checks assume its defaults.";
    return [about("install", "cluster").warning("No Deployment or DaemonSet runs nodetide.", fix)];
  }
  return [...installation.agents, ...installation.controllers].map(({ title, namespace, pods }) => {
    const { ok, warning, error } = about("install", title);
    const message = `${pods.ready} of ${pods.wanted} pods are ready.`;
    const fix = `See why: kubectl -n ${namespace} describe pods -l app.kubernetes.io/name=nodetide`;
    if (pods.wanted === 0)
      return warning("It has no pods.", "Give it a replica, or a node that it may run on.");
    if (pods.ready === 0) return error(message, fix);
    return pods.ready < pods.wanted ? warning(message, fix) : ok(message);
  });
}
