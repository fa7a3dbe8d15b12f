import { lifecyclesOf } from "../../providers/aws/client/describe-instances.ts";
import { Labeller } from "../../controller/nodes/labels/labeller.ts";
import { defineFeature } from "../feature.ts";
import { toggle } from "../../runtime/settings.ts";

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
