import { Compute } from "./client/compute.ts";
import { gcpProvider } from "./provider.ts";
import { lifecycleLookup } from "./vms/lifecycles.ts";
import { StoppedVms } from "./vms/stopped-vms.ts";
import { defineFeature } from "../../cli/feature.ts";
import { type Setting, text } from "../../runtime/settings.ts";

export const gcpEndpoint: Setting<string> = {
  ...text("Compute Engine's address, without /compute/v1; otherwise Google's own", "URL"),
  parse(value) {
    if (value && !(/^https?:\/\//.test(value) && URL.canParse(value)))
      throw new Error("use an http or https URL");
    if (/\/compute\/v1\/?$/.test(value)) throw new Error("leave out /compute/v1");
    return value;
  },
};

export const gcp = defineFeature({
  settings: { gcpEndpoint },
  setUp(values, wiring) {
    const compute = new Compute(wiring.access, values.gcpEndpoint);
    wiring.drivers.gcp = (term) => gcpProvider(term, compute);
    wiring.machineLookups.gcp = lifecycleLookup(compute);
    wiring.lead((term) => new StoppedVms(term, compute).start());
  },
});
