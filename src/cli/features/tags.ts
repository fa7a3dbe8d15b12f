import { DEFAULT_MANAGED_TAG, parseTags, type Tags } from "../../controller/tags/rules.ts";
import { tagStep } from "../../controller/tags/step.ts";
import { defineFeature } from "../feature.ts";
import { type Setting, text } from "../settings.ts";

const defaultTags: Setting<Tags> = {
  help: "Tags for every AWS NodeGroup; its own additionalTags win",
  placeholder: "KEY=VALUE,...",
  default: new Map(),
  parse: parseTags,
};

export const tags = defineFeature({
  settings: {
    defaultTags,
    managedTag: text("The tag key of instances that queue mode may drain", "KEY", DEFAULT_MANAGED_TAG),
  },
  setUp(values, wiring) {
    wiring.awsSteps.push((term) => tagStep(term, values));
  },
});
