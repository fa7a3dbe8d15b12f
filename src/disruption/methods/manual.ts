// A node that a person has asked to have replaced.

import { ANNOTATIONS } from "../../api/marks.ts";
import { replacementMethod } from "../replacement.ts";

export const manual = replacementMethod({
  reason: "Manual",
  urgent: true,
  overrides: true,
  whyDue({ node }) {
    const value = node?.metadata.annotations?.[ANNOTATIONS.replace] ?? "false";
    return /^\s*false\s*$/i.test(value) ? undefined : `it is annotated ${ANNOTATIONS.replace}`;
  },
});
