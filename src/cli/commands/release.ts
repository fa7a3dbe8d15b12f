import type { NodeGroup } from "../../api/node-group.ts";
import { keyOf, type Lease } from "../../api/objects.ts";
import { describeLeftOver } from "../../controller/nodegroup/left-over.ts";
import { renewedLease } from "../../controller/nodegroup/live-controller.ts";
import { nodesOf, type Release, releaseGroup, releaseNodes } from "../../controller/nodegroup/release.ts";
import type { KubeClient } from "../../kube/client.ts";
import { hasStatus } from "../../kube/errors.ts";
import { NODE_GROUPS, NODES } from "../../kube/resources.ts";
import { directAccess } from "../../providers/access.ts";
import { loadClouds } from "../../providers/index.ts";
import { toned } from "../../report/terminal/lines.ts";
import { silentLog } from "../../runtime/log.ts";
import { duration, toggle } from "../../runtime/settings.ts";
import { systemClock as clock } from "../../runtime/time.ts";
import { someOf } from "../../runtime/words.ts";
import { defineCommand } from "../command.ts";
import { COMMANDS } from "../commands.ts";
import { asText, inspectionSettings, reach } from "../inspection.ts";
import { clusterSettings } from "../shared-settings.ts";

const clouds = await loadClouds((cloud) => cloud.release());

const CLOSING_NOTE =
  "A controller that runs, or starts again, manages every NodeGroup that still exists. Delete those that you no longer want.";

const listGroups = (kube: KubeClient): Promise<NodeGroup[]> =>
  kube.list(NODE_GROUPS).catch((error) => {
    if (hasStatus(error, 404)) return [];
    throw error;
  });

function chosenGroups(all: NodeGroup[], name: string | undefined): NodeGroup[] {
  if (name === undefined) return all;
  const names = all.map(({ metadata }) => metadata.name);
  if (names.includes(name)) return all.filter(({ metadata }) => metadata.name === name);
  throw new Error(`There is no NodeGroup "${name}". The cluster has: ${someOf(names, 20) || "none"}.`);
}

function stillRunning(lease: Lease, group = "NAME"): Error {
  return new Error(
    [
      `A controller is running (it holds the Lease ${keyOf(lease)}), and would undo the release. Nothing was changed.`,
      `To release one group, delete it, and the controller does the rest:  kubectl delete nodegroup ${group}`,
      `To release everything, stop the controller and run this again:  helm uninstall, or`,
      `  kubectl -n ${lease.metadata.namespace} scale deployment -l app.kubernetes.io/name=nodetide --replicas=0`,
    ].join("\n"),
  );
}

export const command = defineCommand({
  usage: "release [group]",
  description: COMMANDS.release,
  settings: {
    dryRun: toggle("Say what would be done, and change nothing"),
    timeout: duration("How long to wait for machines that are starting or draining", "5m"),
    ...clouds.settings,
    ...clusterSettings,
    leaderElectLeaseName: inspectionSettings.leaderElectLeaseName,
  },
  async run(values, [name], given) {
    const { dryRun } = values;
    const kube = await reach(values, { dryRun });
    const lease = dryRun ? undefined : await renewedLease(kube, values.leaderElectLeaseName, clock);
    if (lease) throw stillRunning(lease, name);

    const all = await listGroups(kube);
    const groups = chosenGroups(all, name);
    const nodes = await kube.list(NODES);
    const release: Release = {
      kube,
      clouds: await clouds.setUp(values, directAccess(silentLog, dryRun), given),
      giveUpAt: clock.now() + values.timeout,
      say: (subject, line) =>
        process.stdout.write(asText([[[dryRun ? "(dry run) " : "", toned("bold", subject), ": ", line]]])),
    };
    const released = await Promise.all(groups.map((group) => releaseGroup(release, group, nodes)));
    for (const group of groups.filter((_, index) => released[index]))
      for (const line of describeLeftOver(group, all, nodes)) release.say(group.metadata.name, line);
    const failed = groups.filter((_, index) => !released[index]);
    // A group that was not released may be in the middle of a drain that its hook waits for.
    const kept = new Set(failed.flatMap((group) => nodesOf(group, nodes)));
    const chosen = name === undefined ? nodes : groups.flatMap((group) => nodesOf(group, nodes));
    await releaseNodes(
      release,
      chosen.filter((node) => !kept.has(node)),
    );
    process.stdout.write(groups.length > 0 ? `${CLOSING_NOTE}\n` : "There are no NodeGroups to release.\n");
    return failed.length > 0 ? 1 : 0;
  },
});
