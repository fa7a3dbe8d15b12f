// What only EC2 can tell of a group's machines. It is asked only where that bears on a decision.

import type { Instance } from "@aws-sdk/client-ec2";
import type { CloudMachine } from "../../../api/node-group.ts";
import { SECOND } from "../../../runtime/time.ts";
import type { Aws } from "./clients.ts";
import { describeInstances } from "./describe-instances.ts";
import { type AwsGroup, replacesUnhealthy } from "./group.ts";

interface Facts {
  lifecycle: string;
  launchedAt: number;
}

const factsOf = ({ InstanceLifecycle, LaunchTime }: Instance): Facts => ({
  lifecycle: InstanceLifecycle || "on-demand",
  launchedAt: Number(LaunchTime),
});

const isOn = ({ state }: CloudMachine): boolean => ["starting", "running", "leaving"].includes(state);

function withoutNode({ asg }: AwsGroup, machine: CloudMachine, instance: Instance): CloudMachine {
  const { PrivateIpAddress, Ipv6Address, PrivateDnsName, LaunchTime, State } = instance;
  // Auto Scaling takes a minute or two to notice that an instance has ended.
  const ended = machine.state === "running" && /^(shutting-down|terminated)$/.test(State?.Name ?? "");
  return {
    ...machine,
    state: ended && replacesUnhealthy(asg) ? "leaving" : machine.state,
    since: LaunchTime?.getTime(),
    addresses: [PrivateIpAddress, Ipv6Address, PrivateDnsName, PrivateDnsName?.split(".")[0]].flatMap(
      (one) => one || [],
    ),
  };
}

export class InstanceDetails {
  readonly #aws: Aws;
  /** By group and id, for as long as a machine stays in service. */
  readonly #known = new Map<string, Map<string, Facts>>();

  constructor(aws: Aws) {
    this.#aws = aws;
  }

  async addTo(cloud: AwsGroup, hasNoNode: (machine: CloudMachine) => boolean): Promise<AwsGroup> {
    const { name, asg, launch } = cloud;
    const lifetimeMs = (asg.MaxInstanceLifetime ?? 0) * SECOND;
    const wantsFacts = lifetimeMs > 0 || asg.CapacityRebalance || !launch?.lifecycle;
    const before = this.#known.get(name);
    const puzzling = new Set(cloud.machines.filter((one) => isOn(one) && hasNoNode(one)));
    const asked = cloud.machines.filter(
      (one) => puzzling.has(one) || (wantsFacts && one.state === "running" && !before?.has(one.id)),
    );
    const found = await describeInstances(
      this.#aws,
      asked.map(({ id }) => id),
    );

    const known = new Map<string, Facts>();
    // Protection stops AWS from replacing a machine at the end of its lifetime.
    const shielded = new Set(
      asg.Instances?.filter((one) => one.ProtectedFromScaleIn).map((one) => one.InstanceId),
    );
    const machines = cloud.machines.map((listed) => {
      const instance = found.get(listed.id);
      const machine = instance && puzzling.has(listed) ? withoutNode(cloud, listed, instance) : listed;
      const facts = instance ? factsOf(instance) : before?.get(listed.id);
      if (!wantsFacts || !facts || listed.state !== "running") return machine;
      known.set(listed.id, facts);
      const replaceAt = lifetimeMs > 0 && shielded.has(listed.id) ? facts.launchedAt + lifetimeMs : undefined;
      return { ...machine, lifecycle: facts.lifecycle, replaceAt };
    });
    this.#known.set(name, known);
    return { ...cloud, machines };
  }
}
