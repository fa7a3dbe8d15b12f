import type { NodeGroup } from "../../api/node-group.ts";
import { viewCluster } from "../../cluster/snapshot.ts";
import { createReplica } from "../../controller/main.ts";
import { parseNodeGroups } from "../../controller/preview/manifests.ts";
import { readGroups } from "../../controller/preview/read-groups.ts";
import { controllerSettings } from "../../controller/settings.ts";
import { connect } from "../../kube/connection.ts";
import { CLOUDS, loadClouds } from "../../providers/index.ts";
import { unmatchedKeys } from "../../providers/price-overrides.ts";
import { instanceTypesIn, reportPlan } from "../../report/plan.ts";
import { Excerpt } from "../../report/terminal/excerpt.ts";
import { planBlocks } from "../../report/terminal/plan.ts";
import { MIB, readLimited, readStandardInput } from "../../runtime/files.ts";
import { silentLog } from "../../runtime/log.ts";
import type { Setting, Values } from "../../runtime/settings.ts";
import { decodeText } from "../../runtime/text.ts";
import { systemClock } from "../../runtime/time.ts";
import { defineCommand } from "../command.ts";
import { COMMANDS } from "../commands.ts";
import { allSetting, print, reach } from "../inspection.ts";
import { clusterSettings, outputSetting } from "../shared-settings.ts";

const clouds = await loadClouds((cloud) => cloud.controller());
const cloudFlags = Object.values(CLOUDS).flatMap(({ planSettings }) => planSettings);

const defaults = Object.fromEntries(
  Object.entries({ ...controllerSettings, ...clouds.settings }).map(([key, setting]) => [
    key,
    setting.default,
  ]),
) as Values<typeof controllerSettings>;

const filename: Setting<NodeGroup[]> = {
  help: "Plan as if the NodeGroups in this file were applied; - is standard input; may be repeated",
  placeholder: "FILE",
  short: "f",
  default: [],
  parse(path, previous = []) {
    const bytes = path === "-" ? readStandardInput(MIB) : readLimited(path, { allowPipe: true });
    return [...previous, ...parseNodeGroups(decodeText(bytes))];
  },
};

/** The controller's variables count here too, but a shell's FILENAME or OUTPUT is not meant for us. */
const prefixedOnly = <T>(setting: Setting<T>): Setting<T> => ({ ...setting, env: "" });

const NO_GROUPS =
  "There is no group to plan for. Pass NodeGroups with -f FILE, or check --node-group-auto-discovery, which takes cluster-autoscaler's value.";

export const command = defineCommand({
  usage: "plan",
  description: COMMANDS.plan,
  settings: {
    filename: prefixedOnly(filename),
    clusterName: controllerSettings.clusterName,
    prices: controllerSettings.prices,
    ...Object.fromEntries(Object.entries(clouds.settings).filter(([key]) => cloudFlags.includes(key))),
    all: prefixedOnly(allSetting),
    output: prefixedOnly(outputSetting),
    ...clusterSettings,
  },
  bareVariables: true,
  async run(values, _, given) {
    await reach(values);
    const replica = await createReplica({
      flags: { ...defaults, ...values, dryRun: true, leaderElect: false },
      given,
      clouds,
      connection: await connect(values),
      log: silentLog,
      clock: systemClock,
      signal: new AbortController().signal,
    });
    const { groups, leftOut, priceWarnings } = await readGroups(replica, values.filename);
    if (groups.length === 0)
      throw new Error(leftOut.map(({ group, why }) => `NodeGroup ${group}: ${why}`).join("\n") || NO_GROUPS);
    const view = viewCluster(replica.context.cache, groups, systemClock.now());
    const unmatchedPrices = unmatchedKeys(values.prices, instanceTypesIn(view.snapshot));
    const plan = reportPlan(view, { groups, leftOut, priceWarnings, unmatchedPrices });
    print(plan, (value) => planBlocks(value, new Excerpt(values.all)), values.output);
    return leftOut.some(({ failed }) => failed) ? 1 : 0;
  },
});
