import { gunzipSync } from "node:zlib";
import {
  type AutoScalingGroup,
  DescribeLaunchConfigurationsCommand,
  type InstanceRequirements,
  type LaunchConfiguration,
  type LaunchTemplateSpecification,
} from "@aws-sdk/client-auto-scaling";
import { DescribeLaunchTemplateVersionsCommand, type LaunchTemplateVersion } from "@aws-sdk/client-ec2";
import { SECOND } from "../../../runtime/time.ts";
import type { Aws } from "./clients.ts";

/** One kind of machine that a group may launch: a named type, or any type that meets the requirements. */
export interface LaunchOption {
  instanceType?: string;
  requirements?: InstanceRequirements;
  /** Its `WeightedCapacity`: how many units of desired capacity one machine stands for. */
  weight?: number;
}

export interface Volume {
  device: string;
  sizeGiB?: number;
  /** Where this is not true, the image or the account's default may still encrypt it. */
  encrypted?: boolean;
}

/** What a group's launch template, or launch configuration, says about a new machine. */
export interface LaunchSettings {
  /** Changes with the template's version and the instance types. */
  key: string;
  templateId?: string;
  /** A number, never `$Latest` or `$Default`. */
  version?: string;
  /** In the group's order of priority. Empty where neither the template nor an override names a type. */
  options: LaunchOption[];
  imageId?: string;
  /** Decoded. */
  userData: string;
  volumes: Volume[];
  /** Set where `CpuOptions` turns some of the type's cores or threads off. */
  cpus?: number;
  /** `HibernationOptions.Configured`. */
  hibernation: boolean;
  /** Undefined where the group mixes both kinds. */
  lifecycle?: "spot" | "on-demand";
  /** Undefined leaves it to the account's default. */
  tagsInMetadata?: boolean;
}

const FRESH_MS = 30 * SECOND;
const MAX_USER_DATA_BYTES = 1024 * 1024;

export const launchTemplateOf = (
  asg: Pick<AutoScalingGroup, "LaunchTemplate" | "MixedInstancesPolicy">,
): LaunchTemplateSpecification | undefined =>
  asg.LaunchTemplate ?? asg.MixedInstancesPolicy?.LaunchTemplate?.LaunchTemplateSpecification;

export async function describeVersion(
  aws: Aws,
  template: LaunchTemplateSpecification,
  ResolveAlias?: true,
): Promise<LaunchTemplateVersion> {
  const { LaunchTemplateId, LaunchTemplateName, Version = "$Default" } = template;
  const named = LaunchTemplateId ? { LaunchTemplateId } : { LaunchTemplateName };
  const command = new DescribeLaunchTemplateVersionsCommand({ ...named, Versions: [Version], ResolveAlias });
  const [found] = (await aws.ec2.send(command)).LaunchTemplateVersions ?? [];
  if (!found)
    throw new Error(`Launch template ${LaunchTemplateName ?? LaunchTemplateId} has no version ${Version}`);
  return found;
}

export async function describeConfiguration(aws: Aws, name: string): Promise<LaunchConfiguration> {
  const command = new DescribeLaunchConfigurationsCommand({ LaunchConfigurationNames: [name] });
  const [found] = (await aws.autoScaling.send(command)).LaunchConfigurations ?? [];
  if (!found) throw new Error(`There is no launch configuration "${name}"`);
  return found;
}

function decode(base64 = ""): string {
  const bytes = Buffer.from(base64, "base64");
  try {
    return gunzipSync(bytes, { maxOutputLength: MAX_USER_DATA_BYTES }).toString();
  } catch {
    return bytes.toString();
  }
}

interface Mapping {
  DeviceName?: string;
  Ebs?: { VolumeSize?: number; Encrypted?: boolean };
}

export const volumesOf = (mappings: Mapping[] = []): Volume[] =>
  mappings.flatMap(({ DeviceName: device = "", Ebs }) =>
    Ebs ? { device, sizeGiB: Ebs.VolumeSize, encrypted: Ebs.Encrypted } : [],
  );

const optionOf = (instanceType?: string, requirements?: InstanceRequirements): LaunchOption[] =>
  instanceType || requirements ? [{ instanceType, requirements }] : [];

export const overridesOf = ({ MixedInstancesPolicy }: AutoScalingGroup): LaunchOption[] =>
  (MixedInstancesPolicy?.LaunchTemplate?.Overrides ?? []).flatMap((override) =>
    optionOf(override.InstanceType, override.InstanceRequirements).map((option) => ({
      ...option,
      weight: Number(override.WeightedCapacity) || undefined,
    })),
  );

/** A mixed instances policy overrides the template's type and market. */
function underPolicy(settings: LaunchSettings, asg: AutoScalingGroup): LaunchSettings {
  const { MixedInstancesPolicy } = asg;
  if (!MixedInstancesPolicy) return settings;
  const overrides = overridesOf(asg);
  const options = overrides.length > 0 ? overrides : settings.options;
  const kinds = options.map(({ instanceType, requirements }) => instanceType ?? JSON.stringify(requirements));
  const { OnDemandBaseCapacity = 0, OnDemandPercentageAboveBaseCapacity: onDemand = 100 } =
    MixedInstancesPolicy.InstancesDistribution ?? {};
  const allSpot = onDemand === 0 && OnDemandBaseCapacity === 0 ? "spot" : undefined;
  const lifecycle = onDemand === 100 ? "on-demand" : allSpot;
  return { ...settings, key: `${settings.key}/${kinds.join()}`, options, lifecycle };
}

export class LaunchSettingsCache {
  readonly #aws: Aws;
  readonly #known = new Map<string, { source: string; until: number; settings: LaunchSettings }>();

  constructor(aws: Aws) {
    this.#aws = aws;
  }

  /** A numbered version never changes, so only `$Latest` and `$Default` are read again. */
  async of(asg: AutoScalingGroup): Promise<LaunchSettings> {
    const { AutoScalingGroupName: name = "", LaunchConfigurationName: configuration = "" } = asg;
    const template = launchTemplateOf(asg);
    const source = JSON.stringify(template ?? configuration);
    let known = this.#known.get(name);
    if (
      known?.source !== source ||
      known.until < this.#aws.clock.now() ||
      hasNewerMachine(asg, known.settings)
    ) {
      const settings = await (template
        ? this.#readTemplate(template)
        : this.#readConfiguration(configuration));
      const moves = template && !/^\d+$/.test(template.Version ?? "");
      known = {
        source,
        settings,
        until: moves ? this.#aws.clock.now() + FRESH_MS : Number.POSITIVE_INFINITY,
      };
      this.#known.set(name, known);
    }
    return underPolicy(known.settings, asg);
  }

  /** As last read, for a group that has had them read. */
  lastOf(asg: AutoScalingGroup): LaunchSettings | undefined {
    const known = this.#known.get(asg.AutoScalingGroupName ?? "");
    return known && underPolicy(known.settings, asg);
  }

  async #readTemplate(template: LaunchTemplateSpecification): Promise<LaunchSettings> {
    const found = await describeVersion(this.#aws, template);
    const data = found.LaunchTemplateData ?? {};
    const { CoreCount = 0, ThreadsPerCore = 0 } = data.CpuOptions ?? {};
    const metadataTags = data.MetadataOptions?.InstanceMetadataTags;
    return {
      key: `${found.LaunchTemplateId}/${found.VersionNumber}`,
      templateId: found.LaunchTemplateId,
      version: String(found.VersionNumber),
      options: optionOf(data.InstanceType, data.InstanceRequirements as InstanceRequirements | undefined),
      imageId: data.ImageId,
      userData: decode(data.UserData),
      volumes: volumesOf(data.BlockDeviceMappings),
      cpus: CoreCount * ThreadsPerCore || undefined,
      hibernation: data.HibernationOptions?.Configured === true,
      lifecycle: data.InstanceMarketOptions?.MarketType === "spot" ? "spot" : "on-demand",
      tagsInMetadata: metadataTags && metadataTags === "enabled",
    };
  }

  async #readConfiguration(name: string): Promise<LaunchSettings> {
    const found = await describeConfiguration(this.#aws, name);
    return {
      key: name,
      options: optionOf(found.InstanceType),
      imageId: found.ImageId,
      userData: decode(found.UserData),
      volumes: volumesOf(found.BlockDeviceMappings),
      hibernation: false,
      lifecycle: found.SpotPrice ? "spot" : "on-demand",
    };
  }
}

/** Such a machine would look outdated, when it is our reading of `$Latest` that is. */
function hasNewerMachine(asg: AutoScalingGroup, { templateId, version }: LaunchSettings): boolean {
  if (launchTemplateOf(asg)?.Version !== "$Latest") return false;
  return (asg.Instances ?? []).some(
    ({ LaunchTemplate: used }) =>
      used?.LaunchTemplateId === templateId && Number(used?.Version) > Number(version),
  );
}
