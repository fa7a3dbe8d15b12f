// Every cluster name exists.

import { randomUUID } from "node:crypto";
import { z } from "zod";
import type { Account } from "../account.ts";
import { action, int, optional, type Params, type Service, text } from "../action.ts";
import { deleteGroup, updateGroup } from "../autoscaling/configuration.ts";
import { refreshPreferences, startRefresh } from "../autoscaling/refresh.ts";
import { arnOf } from "../catalog.ts";
import { BY_CLOUD } from "../ec2/instance.ts";
import { addVersion } from "../ec2/templates.ts";
import { AwsError } from "../errors.ts";
import { pageOf } from "../listing.ts";
import {
  applyPool,
  applyRegistration,
  asEks,
  checkPool,
  createNodeGroup,
  describeNodeGroup,
  launchDataOf,
  launchSettingsOf,
  type NodeGroup,
  sizesOf,
  type Update,
} from "./node-group.ts";
import {
  idempotent,
  labels,
  launchTemplate,
  type NodeGroupSettings,
  named,
  nodeGroupSettings,
  scalingConfig,
  taints,
  warmPoolConfig,
} from "./schema.ts";

const keyOf = ({ clusterName, nodegroupName }: Record<string, unknown>): string =>
  `${clusterName}/${nodegroupName}`;

function find({ nodeGroups }: Account, params: Params<typeof named>): NodeGroup {
  const found = nodeGroups.get(keyOf(params));
  if (!found)
    throw new AwsError(
      "ResourceNotFoundException",
      `No node group found for name: ${params.nodegroupName}.`,
      404,
    );
  return found;
}

function once(account: Account, isDone: () => boolean, then: () => void): void {
  account.after(Math.max(0.1, account.settings.nodeGroupSeconds), () =>
    isDone() ? then() : once(account, isDone, then),
  );
}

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
  const update: Update = { id: randomUUID(), type, status: "InProgress", createdAt: new Date() };
  nodeGroup.updates.push(update);
  nodeGroup.status = "UPDATING";
  once(account, isDone, () => {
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
  InstanceWarmup: 0,
  ScaleInProtectedInstances: "Refresh",
});

const actions = {
  CreateNodegroup: action(
    { ...nodeGroupSettings, ...idempotent },
    ({ clientRequestToken: _, ...settings }, context) => {
      const { account } = context;
      if (account.nodeGroups.has(keyOf(settings))) {
        throw new AwsError(
          "ResourceInUseException",
          `NodeGroup already exists with name ${settings.nodegroupName}`,
          409,
        );
      }
      const nodeGroup = asEks(() => createNodeGroup(context, settings));
      account.nodeGroups.set(keyOf(settings), nodeGroup);
      account.after(account.settings.nodeGroupSeconds, () => {
        if (nodeGroup.status === "CREATING") nodeGroup.status = "ACTIVE";
      });
      return { nodegroup: describeNodeGroup(account, nodeGroup) };
    },
  ),

  DescribeNodegroup: action(named, (params, { account }) => ({
    nodegroup: describeNodeGroup(account, find(account, params)),
  })),

  ListNodegroups: action(
    { clusterName: text, ...optional({ maxResults: int(1, 100), nextToken: text }) },
    ({ clusterName, maxResults: size = 100, nextToken: token }, { account }) => {
      const names = [...account.nodeGroups.values()].flatMap(({ settings }) =>
        settings.clusterName === clusterName ? settings.nodegroupName : [],
      );
      const { items, NextToken } = pageOf(account, names, { token, size, keyOf: (name) => name });
      return { nodegroups: items, nextToken: NextToken };
    },
  ),

  UpdateNodegroupConfig: action({ ...named, ...idempotent, ...configChanges }, (params, context) => {
    const nodeGroup = find(context.account, params);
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
      const nodeGroup = find(account, params);
      const { group, template } = nodeGroup;
      return runUpdate(account, nodeGroup, "VersionUpdate", () => {
        const {
          version = nodeGroup.settings.version,
          launchTemplate: source = nodeGroup.settings.launchTemplate,
        } = params;
        const settings = { ...nodeGroup.settings, version, launchTemplate: source };
        addVersion(template, launchDataOf(account, settings));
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
      const update = find(account, { clusterName: name, nodegroupName }).updates.find(
        ({ id }) => id === updateId,
      );
      if (!update)
        throw new AwsError("ResourceNotFoundException", `No update found for ID: ${updateId}`, 404);
      return describeUpdate(update);
    },
  ),

  DeleteNodegroup: action(named, (params, context) => {
    const { account } = context;
    const nodeGroup = find(account, params);
    if (nodeGroup.status !== "DELETING") {
      nodeGroup.status = "DELETING";
      deleteGroup(context, nodeGroup.group);
      once(
        account,
        () => nodeGroup.group.members.size === 0,
        () => {
          account.templates.delete(nodeGroup.template.id);
          account.nodeGroups.delete(keyOf(params));
        },
      );
    }
    return { nodegroup: describeNodeGroup(account, nodeGroup) };
  }),
};

export const eks: Service = {
  actions,
  codes: {
    invalid: ["InvalidParameterException", 400],
    denied: ["AccessDeniedException", 403],
    throttled: ["TooManyRequestsException", 429],
    expired: ["ExpiredTokenException", 403],
    internal: ["ServerException", 500],
  },
  resourcesOf(action, { name, clusterName = name, nodegroupName }, { nodeGroups }) {
    if (action === "CreateNodegroup" || action === "ListNodegroups")
      return [{ arn: arnOf("eks", `cluster/${clusterName}`) }];
    const key = keyOf({ clusterName, nodegroupName });
    const found = nodeGroups.get(key);
    return [
      {
        arn: found?.arn ?? arnOf("eks", `nodegroup/${key}/*`),
        tags: new Map(Object.entries(found?.settings.tags ?? {})),
      },
    ];
  },
};
