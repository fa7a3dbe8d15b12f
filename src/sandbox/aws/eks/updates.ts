import { randomUUID } from "node:crypto";
import { z } from "zod";
import type { Account } from "../account.ts";
import { action, optional, type Params, text } from "../action.ts";
import { updateGroup } from "../autoscaling/configuration.ts";
import { refreshPreferences, startRefresh } from "../autoscaling/refresh.ts";
import { BY_CLOUD } from "../ec2/instance.ts";
import { addVersion } from "../ec2/templates.ts";
import { AwsError } from "../errors.ts";
import {
  applyPool,
  applyRegistration,
  asEks,
  checkPool,
  findNodeGroup,
  launchDataOf,
  launchSettingsOf,
  type NodeGroup,
  sizesOf,
  type Update,
  whenDone,
} from "./node-group.ts";
import {
  idempotent,
  labels,
  launchTemplate,
  type NodeGroupSettings,
  named,
  scalingConfig,
  taints,
  warmPoolConfig,
} from "./schema.ts";

function describeUpdate(update: Update): object {
  return { update: { ...update, params: [], errors: [] } };
}

/** One update runs at a time. `apply` makes the change, and returns the test for its end. */
function runUpdate(
  account: Account,
  nodeGroup: NodeGroup,
  type: Update["type"],
  apply: () => () => boolean,
): object {
  if (nodeGroup.status !== "ACTIVE") {
    throw new AwsError(
      "ResourceInUseException",
      "Nodegroup cannot be updated as it is currently not in Active State",
      409,
    );
  }
  const isDone = asEks(apply);
  const update: Update = { id: randomUUID(), type, status: "InProgress", createdAt: account.date() };
  nodeGroup.updates.push(update);
  nodeGroup.status = "UPDATING";
  whenDone(account, isDone, () => {
    update.status = "Successful";
    if (nodeGroup.status === "UPDATING") nodeGroup.status = "ACTIVE";
  });
  return describeUpdate(update);
}

const configChanges = optional({
  scalingConfig,
  warmPoolConfig,
  labels: z.strictObject(optional({ addOrUpdateLabels: labels, removeLabels: z.array(text) })),
  taints: z.strictObject(optional({ addOrUpdateTaints: taints, removeTaints: taints })),
});

function changed(settings: NodeGroupSettings, changes: Params<typeof configChanges>): NodeGroupSettings {
  const { addOrUpdateLabels, removeLabels = [] } = changes.labels ?? {};
  const { addOrUpdateTaints = [], removeTaints = [] } = changes.taints ?? {};
  const keptLabels = Object.entries(settings.labels ?? {}).filter(([key]) => !removeLabels.includes(key));
  const keptTaints = (settings.taints ?? []).filter(
    ({ key, effect }) =>
      ![...addOrUpdateTaints, ...removeTaints].some((taint) => taint.key === key && taint.effect === effect),
  );
  return {
    ...settings,
    labels: { ...Object.fromEntries(keptLabels), ...addOrUpdateLabels },
    taints: [...keptTaints, ...addOrUpdateTaints],
    warmPoolConfig: changes.warmPoolConfig
      ? { ...settings.warmPoolConfig, ...changes.warmPoolConfig }
      : settings.warmPoolConfig,
  };
}

const UPGRADE = refreshPreferences.parse({
  MinHealthyPercentage: 100,
  MaxHealthyPercentage: 100,
  InstanceWarmup: 0,
  // AWS does not say whether protection stalls an upgrade. Assume that it does.
  ScaleInProtectedInstances: "Wait",
});

export const updateActions = {
  UpdateNodegroupConfig: action({ ...named, ...idempotent, ...configChanges }, (params, context) => {
    const nodeGroup = findNodeGroup(context.account, params);
    const { group } = nodeGroup;
    return runUpdate(context.account, nodeGroup, "ConfigUpdate", () => {
      const settings = changed(nodeGroup.settings, params);
      checkPool(settings);
      updateGroup(context, group, sizesOf(params.scalingConfig));
      if (params.warmPoolConfig) applyPool(context, group, settings);
      applyRegistration(group, settings);
      nodeGroup.settings = settings;
      return () => !group.pool?.deleting;
    });
  }),

  // Replaces the machines one by one, launching first. Unlike EKS, it does not drain them.
  UpdateNodegroupVersion: action(
    { ...named, ...idempotent, ...optional({ version: text, launchTemplate }) },
    (params, context) => {
      const { account } = context;
      const nodeGroup = findNodeGroup(account, params);
      const { group, template } = nodeGroup;
      return runUpdate(account, nodeGroup, "VersionUpdate", () => {
        const {
          version = nodeGroup.settings.version,
          launchTemplate: source = nodeGroup.settings.launchTemplate,
        } = params;
        const settings = { ...nodeGroup.settings, version, launchTemplate: source };
        addVersion(account, template, launchDataOf(account, settings));
        const refresh = startRefresh(account, group, {
          preferences: UPGRADE,
          cause: BY_CLOUD,
          unlisted: true,
        });
        updateGroup(context, group, launchSettingsOf(settings, template));
        nodeGroup.settings = settings;
        return () => refresh.endedAt !== undefined || !account.groups.has(group.name);
      });
    },
  ),

  DescribeUpdate: action(
    { name: text, nodegroupName: text, updateId: text },
    ({ name, nodegroupName, updateId }, { account }) => {
      const update = findNodeGroup(account, { clusterName: name, nodegroupName }).updates.find(
        ({ id }) => id === updateId,
      );
      if (!update) {
        throw new AwsError("ResourceNotFoundException", `No update found for ID: ${updateId}`, 404);
      }
      return describeUpdate(update);
    },
  ),
};
