// Every cluster name exists.

import { action, int, optional, type Service, text } from "../action.ts";
import { deleteGroup } from "../autoscaling/configuration.ts";
import { arnOf } from "../catalog.ts";
import { AwsError } from "../errors.ts";
import { pageOf } from "../listing.ts";
import { asEks, createNodeGroup, describeNodeGroup, findNodeGroup, keyOf, whenDone } from "./node-group.ts";
import { idempotent, named, nodeGroupSettings } from "./schema.ts";
import { updateActions } from "./updates.ts";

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

  DeleteNodegroup: action(named, (params, context) => {
    const { account } = context;
    const nodeGroup = findNodeGroup(account, params);
    if (nodeGroup.status !== "DELETING") {
      nodeGroup.status = "DELETING";
      deleteGroup(context, nodeGroup.group);
      whenDone(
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
