import { defineFeature } from "../feature.ts";
import { toggle } from "../../runtime/settings.ts";

export const adoption = defineFeature({
  settings: {
    finishDrains: toggle(
      "Drain a node whose agent only marks it, or has died in the middle of a drain",
      true,
    ),
  },

  setUp({ finishDrains }, wiring) {
    if (!finishDrains) return;
    wiring.lead(({ cache, retirer, signal }) => {
      cache.nodes.onChange((node) => void (node && retirer.adopt(node)), signal);
      for (const node of cache.nodes.list()) void retirer.adopt(node);
    });
  },
});
