import { gunzipSync } from "node:zlib";
import {
  type AutoScalingGroup,
  DescribeLaunchConfigurationsCommand,
  type LaunchTemplateSpecification,
} from "@aws-sdk/client-auto-scaling";
import { DescribeLaunchTemplateVersionsCommand } from "@aws-sdk/client-ec2";
import { SECOND } from "../../runtime/time.ts";
import type { Aws } from "./clients.ts";

/** What a group's launch template, or launch configuration, says about a new machine. */
export interface LaunchSettings {
  /** Changes with the template's version and the instance type. */
  key: string;
  templateId?: string;
  /** A number, never `$Latest` or `$Default`. */
  version?: string;
  instanceType?: string;
  /** Decoded. */
  userData: string;
  diskGiB?: number;
  /** Undefined where the group mixes both kinds. */
  lifecycle?: "spot" | "on-demand";
  tagsInMetadata: boolean;
}

const FRESH_MS = 30 * SECOND;
const MAX_USER_DATA_BYTES = 1024 * 1024;

export const launchTemplateOf = (asg: AutoScalingGroup): LaunchTemplateSpecification | undefined =>
  asg.LaunchTemplate ?? asg.MixedInstancesPolicy?.LaunchTemplate?.LaunchTemplateSpecification;

function decode(base64 = ""): string {
  const bytes = Buffer.from(base64, "base64");
  try {
    return gunzipSync(bytes, { maxOutputLength: MAX_USER_DATA_BYTES }).toString();
  } catch {
    return bytes.toString();
  }
}

/** A mixed instances policy overrides the template's type and market. */
function underPolicy(settings: LaunchSettings, { MixedInstancesPolicy }: AutoScalingGroup): LaunchSettings {
  if (!MixedInstancesPolicy) return settings;
  const instanceType =
    MixedInstancesPolicy.LaunchTemplate?.Overrides?.[0]?.InstanceType ?? settings.instanceType;
  const { OnDemandBaseCapacity = 0, OnDemandPercentageAboveBaseCapacity: onDemand = 100 } =
    MixedInstancesPolicy.InstancesDistribution ?? {};
  const allSpot = onDemand === 0 && OnDemandBaseCapacity === 0 ? "spot" : undefined;
  const lifecycle = onDemand === 100 ? "on-demand" : allSpot;
  return { ...settings, key: `${settings.key}/${instanceType}`, instanceType, lifecycle };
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

  async #readTemplate(template: LaunchTemplateSpecification): Promise<LaunchSettings> {
    const { LaunchTemplateId, LaunchTemplateName, Version = "$Default" } = template;
    const named = LaunchTemplateId ? { LaunchTemplateId } : { LaunchTemplateName };
    const command = new DescribeLaunchTemplateVersionsCommand({ ...named, Versions: [Version] });
    const [found] = (await this.#aws.ec2.send(command)).LaunchTemplateVersions ?? [];
    if (!found) throw new Error(`Launch template ${LaunchTemplateName} has no version ${Version}`);
    const data = found.LaunchTemplateData ?? {};
    return {
      key: `${found.LaunchTemplateId}/${found.VersionNumber}`,
      templateId: found.LaunchTemplateId,
      version: String(found.VersionNumber),
      instanceType: data.InstanceType,
      userData: decode(data.UserData),
      diskGiB: data.BlockDeviceMappings?.at(-1)?.Ebs?.VolumeSize,
      lifecycle: data.InstanceMarketOptions?.MarketType === "spot" ? "spot" : "on-demand",
      tagsInMetadata: data.MetadataOptions?.InstanceMetadataTags === "enabled",
    };
  }

  async #readConfiguration(name: string): Promise<LaunchSettings> {
    const command = new DescribeLaunchConfigurationsCommand({ LaunchConfigurationNames: [name] });
    const [found] = (await this.#aws.autoScaling.send(command)).LaunchConfigurations ?? [];
    if (!found) throw new Error(`There is no launch configuration "${name}"`);
    return {
      key: name,
      instanceType: found.InstanceType,
      userData: decode(found.UserData),
      diskGiB: found.BlockDeviceMappings?.at(-1)?.Ebs?.VolumeSize,
      lifecycle: found.SpotPrice ? "spot" : "on-demand",
      tagsInMetadata: false,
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
