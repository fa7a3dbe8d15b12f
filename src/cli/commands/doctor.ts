import { directAccess } from "../../providers/access.ts";
import { Aws } from "../../providers/aws/client/clients.ts";
import { Compute } from "../../providers/gcp/client/compute.ts";
import { diagnose } from "../../doctor/diagnosis.ts";
import { diagnosisBlocks } from "../../doctor/terminal.ts";
import { buildReport } from "../../report/report.ts";
import { silentLog } from "../../runtime/log.ts";
import { defineCommand } from "../command.ts";
import { COMMANDS } from "../commands.ts";
import { gcpEndpoint } from "../../providers/gcp/feature.ts";
import { inspect, inspectionSettings, print } from "../inspection.ts";
import { text } from "../../runtime/settings.ts";
import { awsSettings } from "../shared-settings.ts";

export const command = defineCommand({
  usage: "doctor",
  description: COMMANDS.doctor ?? "",
  settings: {
    clusterName: text("The name in the groups' cluster tag; unset: the controller's", "NAME"),
    ...awsSettings,
    gcpEndpoint,
    ...inspectionSettings,
  },
  async run(values) {
    const { kube, cache, survey } = await inspect(values);
    // As a dry run, so that the cloud's clients cannot write.
    const access = directAccess(silentLog, true);
    const diagnosis = await diagnose({
      kube,
      cache,
      report: buildReport(survey()),
      aws: new Aws(access, { region: values.awsRegion, endpoint: values.awsEndpoint }),
      compute: new Compute(access, values.gcpEndpoint),
      clusterName: values.clusterName,
    });
    print(diagnosis, diagnosisBlocks, values.output);
    return diagnosis.healthy ? 0 : 1;
  },
});
