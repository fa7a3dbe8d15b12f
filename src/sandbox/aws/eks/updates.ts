import { randomUUID } from "node:crypto";
import { z } from "zod";
import type { Account } from "../account.ts";
import { action, optional, type Params, text } from "../action.ts";
import { updateGroup } from "../autoscaling/configuration.ts";
import { addVersion } from "../ec2/templates.ts";
import { AwsError } from "../errors.ts";
import { poll } from "./hooks.ts";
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
  type UpdateError,
} from "./node-group.ts";
import {
  idempotent,
  labels,
  launchTemplate,
  type NodeGroupSettings,
  named,
  scalingConfig,
  taints,
  updateConfig,
  warmPoolConfig,
} from "./schema.ts";
import { Upgrade } from "./upgrade.ts";

function describeUpdate(update: Update): object {
  return { update: { ...update, params: [] } };
}

/** One update runs at a time. `apply` makes the change, and returns its outcome. */
function runUpdate(
  account: Account,
  nodeGroup: NodeGroup,
  type: Update["type"],
  apply: () => Promise<UpdateError | undefined>,
): object {
  if (nodeGroup.status !== "ACTIVE") {
    throw new AwsError(
      "ResourceInUseException",
      "Nodegroup cannot be updated as it is currently not in Active State",
      409,
    );
  }
  const outcome = asEks(apply);
  const update: Update = {
    id: randomUUID(),
    type,
    status: "InProgress",
    errors: [],
    createdAt: account.date(),
  };
  nodeGroup.updates.push(update);
  nodeGroup.status = "UPDATING";
  account.after(account.settings.nodeGroupSeconds, async () => {
    const error = await outcome;
    Object.assign(update, error ? { status: "Failed", errors: [error] } : { status: "Successful" });
    if (nodeGroup.status === "UPDATING") nodeGroup.status = "ACTIVE";
  });
  return describeUpdate(update);
}

const configChanges = optional({
  scalingConfig,
  updateConfig,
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
    updateConfig: changes.updateConfig ?? settings.updateConfig,
    warmPoolConfig: changes.warmPoolConfig
      ? { ...settings.warmPoolConfig, ...changes.warmPoolConfig }
      : settings.warmPoolConfig,
  };
}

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
      return poll(context.account, Number.POSITIVE_INFINITY, () => !group.pool?.deleting).then(
        () => undefined,
      );
    });
  }),

  UpdateNodegroupVersion: action(
    { ...named, ...idempotent, ...optional({ version: text, launchTemplate, force: z.boolean() }) },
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
        updateGroup(context, group, launchSettingsOf(settings, template));
        nodeGroup.settings = settings;
        return new Upgrade(account, nodeGroup).run(params.force ?? false);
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
