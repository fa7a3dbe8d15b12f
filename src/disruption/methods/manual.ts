// A node that a person has asked to have replaced.

import { ANNOTATIONS } from "../../api/marks.ts";
import { isMarkedForReplacement } from "../../api/replacement.ts";
import { replacementMethod } from "../replacement.ts";

export const manual = replacementMethod({
  reason: "Manual",
  urgent: true,
  overrides: true,
  whyDue: ({ node }) =>
    node && isMarkedForReplacement(node) ? `it is annotated ${ANNOTATIONS.replace}` : undefined,
});
