import { parseTags } from "./default-tags.ts";
import type { Tags } from "./rules.ts";
import { tagStep } from "./step.ts";
import { defineFeature } from "../../../cli/feature.ts";
import { queueSettings } from "../queue/settings.ts";
import type { Setting } from "../../../runtime/settings.ts";

const defaultTags: Setting<Tags> = {
  help: "Tags for every AWS NodeGroup; its own additionalTags win",
  placeholder: "KEY=VALUE,...",
  default: new Map(),
  parse: parseTags,
};

const { managedTag, managedAsgTag } = queueSettings;

export const tags = defineFeature({
  settings: { defaultTags, managedTag, managedAsgTag },
  setUp(values, wiring) {
    // A termination handler that runs beside us may still go by the default.
    const managedTags = [managedTag.default, values.managedTag, values.managedAsgTag];
    wiring.awsSteps.push((term) => tagStep(term, { defaultTags: values.defaultTags, managedTags }));
  },
});
