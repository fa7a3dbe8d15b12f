import { UsageError } from "../../runtime/errors.ts";
import { choice, type Setting, text, toggle, type Values } from "../../runtime/settings.ts";
import type { CloudController } from "../cloud.ts";
import type { ReplicaContext } from "../context.ts";
import { Aws } from "./client/clients.ts";
import { lifecyclesOf } from "./client/describe-instances.ts";
import type { TagSelector } from "./client/discovery.ts";
import type { AwsGroup } from "./client/group.ts";
import { regionOfQueue } from "./client/queue.ts";
import { Discoverer, type DiscoveryOptions } from "./discovery/discoverer.ts";
import { previewDiscovery } from "./discovery/preview.ts";
import { parseSelectors } from "./discovery/selector.ts";
import { awsProvider } from "./provider.ts";
import { type QueueModeFlags, queueModeSettings, setUpQueue } from "./queue/setup.ts";
import { awsSettings } from "./settings.ts";
import { parseTags } from "./tags/default-tags.ts";
import type { Tags } from "./tags/rules.ts";

const defaultTags: Setting<Tags> = {
  help: "Tags for every AWS NodeGroup; its own additionalTags win",
  placeholder: "KEY=VALUE,...",
  default: new Map(),
  parse: parseTags,
};

const nodeGroupAutoDiscovery: Setting<TagSelector[]> = {
  help: "Make a NodeGroup for each Auto Scaling group that has all of these tags; may be repeated",
  placeholder: "asg:tag=KEY,KEY=VALUE",
  default: [],
  parse: parseSelectors,
};

export const settings = {
  ...awsSettings,
  awsRegion: text("The AWS region; unset: the queue's, or as the SDK finds it", "REGION"),
  eksctlLabels: toggle("On AWS, also set alpha.eksctl.io/instance-id and node-lifecycle", true),
  defaultTags,
  nodeGroupAutoDiscovery,
  discoveredEngine: choice(
    "Who sizes discovered groups; None is for tags and pools only. Unset: ClusterAutoscaler with --externalgrpc-address, else Builtin",
    ["Builtin", "ClusterAutoscaler", "None"],
    undefined,
  ),
  ...queueModeSettings,
};

type Flags = Values<typeof settings> & QueueModeFlags;

function discoveryOptions(
  { nodeGroupAutoDiscovery: selectors, discoveredEngine }: Flags,
  given: ReadonlySet<string>,
): DiscoveryOptions {
  const serving = given.has("externalgrpcAddress");
  if (discoveredEngine === "ClusterAutoscaler" && !serving) {
    throw new UsageError(
      "--discovered-engine=ClusterAutoscaler needs --externalgrpc-address, or nothing would size the groups.",
    );
  }
  return { selectors, engine: discoveredEngine ?? (serving ? "ClusterAutoscaler" : "Builtin") };
}

export async function setUp(
  flags: Flags,
  replica: ReplicaContext,
  given: ReadonlySet<string>,
): Promise<CloudController<AwsGroup>> {
  const region = flags.awsRegion || regionOfQueue(flags.queueUrl);
  const aws = new Aws(replica.access, { region, endpoint: flags.awsEndpoint });
  // A termination handler that runs beside nodetide may still use the default tag.
  const managedTags = [settings.managedTag.default, flags.managedTag, flags.managedAsgTag];
  const discovery = discoveryOptions(flags, given);
  const runQueue = await setUpQueue(flags, { ...replica, aws }, given);
  return {
    provider: (context) => awsProvider(context, aws, { defaultTags: flags.defaultTags, managedTags }),
    lifecycles: (machines, signal) => lifecyclesOf(aws, machines, signal),
    labelOptions: { eksctl: flags.eksctlLabels },
    discover: (groups) => previewDiscovery(aws, discovery, groups, replica.signal),
    async run(context) {
      new Discoverer({ ...context, aws }, discovery).start();
      await runQueue?.(context);
    },
  };
}
