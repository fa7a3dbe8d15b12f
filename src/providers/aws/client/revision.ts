// Finds the outdated instances of a group with `spec.renewal`.

import type { Instance, InstanceRefresh } from "@aws-sdk/client-auto-scaling";
import type { CloudGroup } from "../../../inventory/cloud-group.ts";
import { MINUTE } from "../../../runtime/time.ts";
import { withoutRevision, withRevision } from "../../revision.ts";
import { RevisionLookups } from "../../revision-lookups.ts";
import type { Aws } from "./clients.ts";
import { describeInstances } from "./describe-instances.ts";
import {
  isOutdatedBy,
  type LaunchConfig,
  type LaunchSource,
  namesItsSource,
  type Origin,
  readSources,
  revisionOf,
} from "./launch-sources.ts";
import type { GroupResources } from "./shape.ts";

/** How long a reading of the group may still show its configuration from before a refresh. */
const HANDOVER_MS = MINUTE;

export interface Members {
  /** Those of the warm pool too. */
  instances: Instance[];
  /** The one under way, or else the latest. */
  refresh?: InstanceRefresh;
}

export const isUnderWay = (refresh: InstanceRefresh | undefined): boolean =>
  refresh !== undefined &&
  !/^(Successful|Failed|Cancelled|Rollback(Failed|Successful))$/.test(refresh.Status ?? "");

/** A refresh launches from its own configuration, which becomes the group's only if it succeeds. */
function desiredBy(refresh: InstanceRefresh | undefined): LaunchConfig | undefined {
  const { LaunchTemplate, MixedInstancesPolicy } = refresh?.DesiredConfiguration ?? {};
  const applies = (LaunchTemplate ?? MixedInstancesPolicy) && !refresh?.Status?.startsWith("Rollback");
  return applies ? { LaunchTemplate, MixedInstancesPolicy } : undefined;
}

export class RevisionReader {
  readonly #aws: Aws;
  readonly #lookups: RevisionLookups<LaunchSource[]>;
  /** By group and id. EC2 is asked once about each instance. */
  readonly #origins = new Map<string, Map<string, Origin>>();

  constructor(aws: Aws) {
    this.#aws = aws;
    this.#lookups = new RevisionLookups(aws.clock);
  }

  /** Never rejects. */
  addTo<G extends CloudGroup & GroupResources>(cloud: G, members: Members): Promise<G> {
    return this.#read(cloud, members).catch((error) => withoutRevision(cloud, error));
  }

  async #read<G extends CloudGroup & GroupResources>(cloud: G, { instances, refresh }: Members): Promise<G> {
    const { name, asg } = cloud;
    const desired = desiredBy(refresh);
    const refreshing = isUnderWay(refresh);
    // A refresh can replace an instance's image in place.
    const hasJustEnded = this.#aws.clock.now() - Number(refresh?.EndTime) < HANDOVER_MS;
    if (refreshing || hasJustEnded) this.#origins.delete(name);
    // A member on its way out of the pool is never drawn, so nothing need wait for it.
    const judged = instances.filter(({ LifecycleState }) => !LifecycleState?.startsWith("Warmed:Terminat"));
    const { revision, outdated } = await this.#judge(name, (refreshing && desired) || asg, judged);
    if (desired && hasJustEnded && refresh?.Status === "Successful") {
      if ((await this.#judge(name, desired, [])).revision !== revision)
        throw new Error("An instance refresh has just changed the group.");
    }
    return withRevision(cloud, revision, outdated);
  }

  async #judge(
    name: string,
    config: LaunchConfig,
    instances: Instance[],
  ): Promise<{ revision: string; outdated: Set<string> }> {
    const { LaunchConfigurationName, LaunchTemplate, MixedInstancesPolicy } = config;
    const key = JSON.stringify([
      name,
      LaunchConfigurationName,
      LaunchTemplate,
      MixedInstancesPolicy?.LaunchTemplate,
    ]);
    const { answer, outdated } = await this.#lookups.judge(key, {
      ids: instances.map(idOf),
      read: () => readSources(this.#aws, config),
      outdatedBy: async (sources) => {
        const byImage = sources.some(({ imageId }) => imageId);
        const origins = await this.#originsOf(
          name,
          instances.filter((one) => byImage || !namesItsSource(one)),
        );
        return instances.filter((one) => isOutdatedBy(sources, one, origins.get(idOf(one)))).map(idOf);
      },
    });
    return { revision: revisionOf(answer), outdated };
  }

  async #originsOf(name: string, instances: Instance[]): Promise<Map<string, Origin>> {
    const ids = new Set(instances.map(idOf));
    const origins = new Map([...(this.#origins.get(name) ?? [])].filter(([id]) => ids.has(id)));
    const found = await describeInstances(
      this.#aws,
      [...ids].filter((id) => !origins.has(id)),
    );
    for (const [id, { ImageId, Tags }] of found) {
      const tag = (key: string): string | undefined =>
        Tags?.find(({ Key }) => Key === `aws:ec2launchtemplate:${key}`)?.Value;
      origins.set(id, { imageId: ImageId, templateId: tag("id"), version: tag("version") });
    }
    this.#origins.set(name, origins);
    return origins;
  }
}

const idOf = ({ InstanceId = "" }: Instance): string => InstanceId;
