// What a group may launch, what each type counts for, and which it tries first.

import type { Account } from "../account.ts";
import { INSTANCE_TYPES, type InstanceType } from "../catalog.ts";
import { imageOf } from "../ec2/images.ts";
import type { LaunchData } from "../ec2/launch-data.ts";
import { type InstanceRequirements, typesMatching } from "../ec2/requirements.ts";
import { findTemplate, findVersion, type TemplateSpecification } from "../ec2/templates.ts";
import { invalid } from "../errors.ts";
import { type Member, unitsOf } from "./group.ts";
import { launchDataOf } from "./launch-configurations.ts";
import type { GroupSettings, Override } from "./schema.ts";

/** One instance type that a group may launch. */
export interface Offer {
  type: InstanceType;
  /** With the version as a number. */
  template?: Required<TemplateSpecification>;
  /** The launch configuration, where there is no template. */
  configuration?: string;
  data: LaunchData;
  /** Undefined where the group counts instances. */
  weight?: number;
  /** What it was selected by. */
  requirements?: InstanceRequirements;
}

export function specificationOf({
  LaunchTemplate,
  MixedInstancesPolicy,
}: GroupSettings): TemplateSpecification | undefined {
  return LaunchTemplate ?? MixedInstancesPolicy?.LaunchTemplate.LaunchTemplateSpecification;
}

export function overridesOf({ MixedInstancesPolicy }: GroupSettings): Override[] {
  return MixedInstancesPolicy?.LaunchTemplate.Overrides ?? [];
}

/** The template version that would be launched now. */
export function resolveTemplate(
  account: Account,
  specification: TemplateSpecification = {},
): Required<Pick<Offer, "template" | "data">> {
  const found = findTemplate(account, specification);
  const { number, data } = findVersion(found, specification.Version);
  return {
    template: { LaunchTemplateId: found.id, LaunchTemplateName: found.name, Version: String(number) },
    data,
  };
}

export function isWeighted(settings: GroupSettings): boolean {
  const { DesiredCapacityType: unit = "units" } = settings;
  return unit !== "units" || overridesOf(settings).some(({ WeightedCapacity }) => WeightedCapacity);
}

/** Undefined where the group counts instances, or gives this type no weight. */
export function weightOf(settings: GroupSettings, type: InstanceType): number | undefined {
  if (settings.DesiredCapacityType === "vcpu") return type.cpus;
  if (settings.DesiredCapacityType === "memory-mib") return type.memoryMiB;
  return overridesOf(settings).find(({ InstanceType }) => InstanceType === type.name)?.WeightedCapacity;
}

function offersFor(account: Account, settings: GroupSettings, override: Override): Offer[] {
  const specification = override.LaunchTemplateSpecification ?? specificationOf(settings);
  const { LaunchConfigurationName: configuration } = settings;
  const { template, data } = configuration
    ? { template: undefined, data: launchDataOf(account, configuration) }
    : resolveTemplate(account, specification);
  const { InstanceType: name = "", InstanceRequirements: requirements } =
    override.InstanceType || override.InstanceRequirements ? override : data;
  const named = INSTANCE_TYPES.get(name);
  if (!named && !requirements) throw invalid(`The instance type '${name}' is not valid.`);
  const matching = requirements ? typesMatching(requirements, [imageOf(data.ImageId).architecture]) : [];
  return (named ? [named] : matching).map((type) => ({
    type,
    template,
    configuration,
    data: { ...data, InstanceType: type.name, InstanceRequirements: undefined },
    weight: weightOf(settings, type),
    requirements,
  }));
}

/** In the order of the overrides. */
export function offersOf(account: Account, settings: GroupSettings): Offer[] {
  const overrides = overridesOf(settings);
  return (overrides.length > 0 ? overrides : [{}]).flatMap((one) => offersFor(account, settings, one));
}

/** How many of a mixed group's `units` are On-Demand. */
export function onDemandShare({ MixedInstancesPolicy }: GroupSettings, units: number): number {
  const { OnDemandBaseCapacity: base = 0, OnDemandPercentageAboveBaseCapacity: percent = 100 } =
    MixedInstancesPolicy?.InstancesDistribution ?? {};
  return Math.min(units, base + Math.ceil((Math.max(0, units - base) * percent) / 100));
}

export const onDemandUnits = (members: Member[]): number =>
  unitsOf(members.filter(({ instance }) => !instance.spot));

const unitPrice = ({ type, weight = 1 }: Offer): number => type.price / weight;

/** Attribute-based selection leaves out what costs too much more than the cheapest match. */
function affordable(offers: Offer[], spot: boolean): Offer[] {
  const cheapest = Math.min(...offers.map(unitPrice));
  return offers.filter((offer) => {
    if (!offer.requirements) return true;
    const {
      OnDemandMaxPricePercentageOverLowestPrice: overOnDemand = 20,
      SpotMaxPricePercentageOverLowestPrice: overSpot = 100,
    } = offer.requirements;
    return unitPrice(offer) <= cheapest * (1 + (spot ? overSpot : overOnDemand) / 100);
  });
}

/** How much dearer than the cheapest pool `price-capacity-optimized` goes by choice. */
const PRICE_TOLERANCE = 1.25;

/** Orders the offers by the allocation strategy. `neighbours` are the members in the zone of the launch. */
export function inLaunchOrder(
  { random }: Account,
  { MixedInstancesPolicy }: GroupSettings,
  { offers: all, spot, neighbours }: { offers: Offer[]; spot: boolean; neighbours: Member[] },
): Offer[] {
  const offers = affordable(all, spot);
  const {
    OnDemandAllocationStrategy = offers[0]?.requirements ? "lowest-price" : "prioritized",
    SpotAllocationStrategy = "lowest-price",
    SpotInstancePools = 2,
  } = MixedInstancesPolicy?.InstancesDistribution ?? {};
  const strategy = spot ? SpotAllocationStrategy : OnDemandAllocationStrategy;
  if (strategy.endsWith("prioritized") || offers.length < 2) return offers;
  const byPrice = offers.toSorted((a, b) => unitPrice(a) - unitPrice(b));
  if (!spot) return byPrice;
  const held = ({ type }: Offer): number =>
    unitsOf(neighbours.filter(({ instance }) => instance.spot && instance.type === type));
  const limit = Math.min(...offers.map(unitPrice)) * PRICE_TOLERANCE;
  // No caller can know which pool is deepest, so chance stands in for that.
  const rank = (offer: Offer, index: number): number => {
    if (strategy === "lowest-price") return index < SpotInstancePools ? held(offer) : Number.MAX_SAFE_INTEGER;
    return strategy === "capacity-optimized" || unitPrice(offer) <= limit ? random() : 1;
  };
  return byPrice
    .map((offer, index) => ({ offer, rank: rank(offer, index) }))
    .sort((a, b) => a.rank - b.rank)
    .map(({ offer }) => offer);
}
