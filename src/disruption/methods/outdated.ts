// A machine that was made from another template version or image than its group now uses.

import { blocked, replacementMethod } from "../replacement.ts";

export const outdated = replacementMethod({
  reason: "Outdated",
  whyDue: (machine, { spec }) =>
    spec.renewal?.outdated && machine.outdated
      ? "it was made from another template version than the group's"
      : undefined,
  whyNone({ cloud: { versionOwner, revision, whyNoRevision = "the group's template cannot be read" } }) {
    if (versionOwner)
      return blocked(`${versionOwner} owns the version of its machines; update the group there`);
    return revision === undefined ? blocked(whyNoRevision) : undefined;
  },
});
