import { CLOUD_NAMES } from "../providers/index.ts";
import { endpointSettings } from "../runtime/endpoints.ts";
import { choice, toggle } from "../runtime/settings.ts";
import { drainSettings } from "../termination/settings.ts";

/** Each cloud adds its own. */
export const agentSettings = {
  cloud: choice("This machine's cloud; unset: from the Node's providerID", CLOUD_NAMES, undefined),
  markOnly: toggle("Only mark and cordon the Node, and leave its pods to the controller"),
  evictByTaint: toggle("With --mark-only: if no controller drains in time, set a NoExecute taint"),
  labelNode: toggle("Label the Node with its instance id and lifecycle", true),
  ...drainSettings,
  ...endpointSettings,
};
