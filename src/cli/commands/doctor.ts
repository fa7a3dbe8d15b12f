import { diagnose } from "../../doctor/diagnosis.ts";
import { diagnosisBlocks } from "../../doctor/terminal.ts";
import { directAccess } from "../../providers/access.ts";
import { loadClouds } from "../../providers/index.ts";
import { buildReport } from "../../report/report.ts";
import { silentLog } from "../../runtime/log.ts";
import { text } from "../../runtime/settings.ts";
import { defineCommand } from "../command.ts";
import { COMMANDS } from "../commands.ts";
import { inspect, inspectionSettings, print } from "../inspection.ts";

const clouds = await loadClouds((cloud) => cloud.doctor());

export const command = defineCommand({
  usage: "doctor",
  description: COMMANDS.doctor,
  settings: {
    clusterName: text("The name in the groups' cluster tag; unset: the controller's", "NAME"),
    ...clouds.settings,
    ...inspectionSettings,
  },
  async run(values, _, given) {
    const { kube, cache, survey } = await inspect(values);
    // As a dry run, so that the cloud's clients cannot write.
    const access = directAccess(silentLog, true);
    const diagnosis = await diagnose({
      kube,
      cache,
      report: buildReport(survey()),
      clouds: Object.values(await clouds.setUp(values, access, given)),
      clusterName: values.clusterName,
    });
    print(diagnosis, diagnosisBlocks, values.output);
    return diagnosis.healthy ? 0 : 1;
  },
});
