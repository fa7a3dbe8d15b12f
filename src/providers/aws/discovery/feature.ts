import type { TagSelector } from "../client/discovery.ts";
import { Discoverer } from "./discoverer.ts";
import { parseSelectors } from "./selector.ts";
import { UsageError } from "../../../runtime/errors.ts";
import { defineFeature } from "../../../cli/feature.ts";
import { choice, type Setting } from "../../../runtime/settings.ts";

const nodeGroupAutoDiscovery: Setting<TagSelector[]> = {
  help: "Make a NodeGroup for each Auto Scaling group that has all of these tags; may be repeated",
  placeholder: "asg:tag=KEY,KEY=VALUE",
  default: [],
  parse: parseSelectors,
};

export const discovery = defineFeature({
  settings: {
    nodeGroupAutoDiscovery,
    discoveredEngine: choice(
      "Who sizes discovered groups; None is for tags and pools only. Unset: ClusterAutoscaler with --externalgrpc-address, else Builtin",
      ["Builtin", "ClusterAutoscaler", "None"],
      undefined,
    ),
  },
  setUp({ nodeGroupAutoDiscovery: selectors, discoveredEngine }, wiring, given) {
    const serving = given.has("externalgrpcAddress");
    if (discoveredEngine === "ClusterAutoscaler" && !serving) {
      throw new UsageError(
        "--discovered-engine=ClusterAutoscaler needs --externalgrpc-address, or nothing would size the groups.",
      );
    }
    const engine = discoveredEngine ?? (serving ? "ClusterAutoscaler" : "Builtin");
    wiring.lead((term) => new Discoverer(term, { selectors, engine }).start());
  },
});
