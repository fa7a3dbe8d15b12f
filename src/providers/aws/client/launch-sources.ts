// What an Auto Scaling group makes new instances from, and whether an instance was made from that.

import type { AutoScalingGroup, Instance, LaunchTemplateSpecification } from "@aws-sdk/client-auto-scaling";
import { messageOf } from "../../../runtime/errors.ts";
import { shortHash } from "../../../runtime/hash.ts";
import type { Aws } from "./clients.ts";
import { awsErrorOf, isDenied } from "./errors.ts";
import { describeConfiguration, describeVersion, launchTemplateOf } from "./launch-settings.ts";

export type LaunchConfig = Pick<
  AutoScalingGroup,
  "LaunchConfigurationName" | "LaunchTemplate" | "MixedInstancesPolicy"
>;

/** One way in which the group may launch an instance. */
export interface LaunchSource {
  /** A launch template's id, or a launch configuration's name. */
  id: string;
  /** A template's version as a number. For a launch configuration, whose name can be reused, when it was made. */
  version: string;
  isTemplate: boolean;
  /** Only where an override names it. A template's own type changes with its version. */
  instanceType?: string;
  /** Only where the version does not fix it: an SSM alias, or an override's own image. */
  imageId?: string;
}

/** What EC2 knows of an instance, beyond what its group says. */
export interface Origin {
  imageId?: string;
  templateId?: string;
  version?: string;
}

async function readTemplate(aws: Aws, template: LaunchTemplateSpecification): Promise<LaunchSource> {
  const found = await describeVersion(aws, template);
  const id = found.LaunchTemplateId ?? "";
  const source = { id, version: String(found.VersionNumber), isTemplate: true };
  const alias = found.LaunchTemplateData?.ImageId;
  if (!alias?.startsWith("resolve:ssm:")) return source;
  const resolved = await describeVersion(aws, { LaunchTemplateId: id, Version: source.version }, true).catch(
    (cause) => {
      // The same call has just succeeded without the alias, so a denial is about the parameter.
      const denied = isDenied(cause) || /AccessDenied/.test(awsErrorOf(cause)?.code ?? "");
      const why = denied
        ? "Allow ssm:GetParameters on it, as examples/iam/renewal.json does."
        : messageOf(cause);
      throw new Error(`The image ${alias} cannot be resolved. ${why}`, { cause });
    },
  );
  const imageId = resolved.LaunchTemplateData?.ImageId;
  if (!imageId?.startsWith("ami-")) throw new Error(`The image ${alias} resolves to no image id.`);
  return { ...source, imageId };
}

async function readConfiguration(aws: Aws, name = ""): Promise<LaunchSource> {
  const found = await describeConfiguration(aws, name);
  return { id: name, version: String(found.CreatedTime?.getTime()), isTemplate: false };
}

/** Each template is read once, however many overrides share it. */
export async function readSources(aws: Aws, config: LaunchConfig): Promise<LaunchSource[]> {
  const shared = launchTemplateOf(config);
  if (!shared) return [await readConfiguration(aws, config.LaunchConfigurationName)];
  const overrides = config.MixedInstancesPolicy?.LaunchTemplate?.Overrides ?? [];
  const templates = new Map<string, LaunchSource>();
  const sources: LaunchSource[] = [];
  for (const override of overrides.length > 0 ? overrides : [{}]) {
    const template = override.LaunchTemplateSpecification ?? shared;
    const key = JSON.stringify(template);
    const source = templates.get(key) ?? (await readTemplate(aws, template));
    templates.set(key, source);
    sources.push({
      ...source,
      instanceType: override.InstanceType,
      imageId: override.ImageId ?? source.imageId,
    });
  }
  return sources;
}

/** The order of the overrides, their weights and their markets make no instance outdated, and are left out. */
export function revisionOf(sources: readonly LaunchSource[]): string {
  const names = sources.map(({ id, version, imageId, instanceType }) =>
    [id, version, imageId, instanceType].filter(Boolean).join("/"),
  );
  const [only = "", ...others] = [...new Set(names)].sort();
  if (others.length === 0) return only;
  return `mixed/${shortHash([only, ...others].join(), 12)}`;
}

/** The group names no source for an instance that was attached, or whose launch configuration has been deleted. */
export const namesItsSource = ({ LaunchTemplate, LaunchConfigurationName }: Instance): boolean =>
  Boolean(LaunchTemplate?.LaunchTemplateId ?? LaunchConfigurationName);

/** True wherever nothing shows otherwise. `origin` is undefined until EC2 lists the instance. */
function mayComeFrom(source: LaunchSource, instance: Instance, origin: Origin | undefined): boolean {
  const differs = (wanted?: string, actual?: string): boolean =>
    Boolean(wanted && actual && wanted !== actual);
  if (differs(source.instanceType, instance.InstanceType) || differs(source.imageId, origin?.imageId))
    return false;
  if (!source.isTemplate) return instance.LaunchConfigurationName === source.id;
  if (!namesItsSource(instance) && !origin) return true;
  const { LaunchTemplateId: id = origin?.templateId, Version: version = origin?.version } =
    instance.LaunchTemplate ?? {};
  return id === source.id && (version === source.version || !/^\d+$/.test(version ?? ""));
}

export const isOutdatedBy = (
  sources: readonly LaunchSource[],
  instance: Instance,
  origin?: Origin,
): boolean => !sources.some((source) => mayComeFrom(source, instance, origin));
