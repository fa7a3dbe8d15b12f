import { registerGauges } from "../../report/gauges.ts";
import { paced } from "../../report/paced.ts";
import { buildReport } from "../../report/report.ts";
import { takeSurvey } from "../../report/surveyor.ts";
import { SECOND } from "../../runtime/time.ts";
import { defineFeature } from "../feature.ts";

export const metrics = defineFeature({
  settings: {},

  setUp(_, { registry, cache }) {
    // A scrape must not be the cause of a pod watch.
    const report = () => buildReport(takeSurvey({ cache, workloads: cache.workloadsIfWatched }, Date.now()));
    registerGauges(registry, paced(report, SECOND));
  },
});
