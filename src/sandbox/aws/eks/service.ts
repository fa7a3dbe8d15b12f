// Every cluster name exists.

import type { Account } from "../account.ts";
import { action, type Context, int, optional, type Service, text } from "../action.ts";
import { deleteGroup, deletePool, updateGroup } from "../autoscaling/configuration.ts";
import { arnOf } from "../catalog.ts";
import { AwsError } from "../errors.ts";
import { pageOf } from "../listing.ts";
import { poll } from "./hooks.ts";
import {
  asEks,
  createNodeGroup,
  describeNodeGroup,
  findNodeGroup,
  keyOf,
  type NodeGroup,
} from "./node-group.ts";
import { idempotent, labels, named, nodeGroupSettings } from "./schema.ts";
import { updateActions } from "./updates.ts";

/** The group is scaled to zero first, so members are drained, and one that is protected stalls the deletion. */
function deleteNodeGroup(context: Context, nodeGroup: NodeGroup): void {
  const { account } = context;
  const { group, template, settings } = nodeGroup;
  nodeGroup.status = "DELETING";
  if (group.deletedBy === undefined) {
    updateGroup(context, group, { MinSize: 0, MaxSize: 0, DesiredCapacity: 0 });
    if (group.pool) deletePool(context, group, true);
  }
  account.after(account.settings.nodeGroupSeconds, async () => {
    await poll(account, Number.POSITIVE_INFINITY, () => group.members.size === 0);
    if (group.deletedBy === undefined) deleteGroup(context, group);
    account.templates.delete(template.id);
    account.nodeGroups.delete(keyOf(settings));
  });
}

function findByArn({ nodeGroups }: Account, resourceArn: string): NodeGroup {
  const found = [...nodeGroups.values()].find(({ arn }) => arn === decodeURIComponent(resourceArn));
  if (!found) throw new AwsError("NotFoundException", `No resource found for ARN: ${resourceArn}`, 404);
  return found;
}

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
    nodegroup: describeNodeGroup(account, findNodeGroup(account, params)),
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

  // A node group's tags reach neither its Auto Scaling group nor its instances.
  TagResource: action({ resourceArn: text, tags: labels }, ({ resourceArn, tags }, { account }) => {
    const { settings } = findByArn(account, resourceArn);
    settings.tags = { ...settings.tags, ...tags };
  }),

  DeleteNodegroup: action(named, (params, context) => {
    const { account } = context;
    const nodeGroup = findNodeGroup(account, params);
    if (nodeGroup.status !== "DELETING") deleteNodeGroup(context, nodeGroup);
    return { nodegroup: describeNodeGroup(account, nodeGroup) };
  }),
};

export const eks: Service = {
  actions: { ...actions, ...updateActions },
  codes: {
    invalid: ["InvalidParameterException", 400],
    denied: ["AccessDeniedException", 403],
    throttled: ["TooManyRequestsException", 429],
    expired: ["ExpiredTokenException", 403],
    internal: ["ServerException", 500],
  },
  resourcesOf(action, { name, clusterName = name, nodegroupName }, { nodeGroups }) {
    if (action === "CreateNodegroup" || action === "ListNodegroups") {
      return [{ arn: arnOf("eks", `cluster/${clusterName}`) }];
    }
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
