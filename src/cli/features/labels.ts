import { lifecyclesOf } from "../../cloud/aws/describe-instances.ts";
import { Labeller } from "../../controller/labels/labeller.ts";
import { defineFeature } from "../feature.ts";
import { toggle } from "../settings.ts";

export const labels = defineFeature({
  settings: {
    eksctlLabels: toggle("On AWS, also set alpha.eksctl.io/instance-id and node-lifecycle", true),
  },
  setUp({ eksctlLabels }, wiring) {
    if (!wiring.labelNodes) return;
    const lookups = wiring.machineLookups;
    lookups.aws = (machines, signal) => lifecyclesOf(wiring.aws, machines, signal);
    wiring.lead((term) => new Labeller(term, { lookups, eksctl: eksctlLabels }).start());
  },
});
