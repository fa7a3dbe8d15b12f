import { runController } from "../../controller/main.ts";
import { controllerSettings } from "../../controller/settings.ts";
import { connect } from "../../kube/connection.ts";
import { loadClouds } from "../../providers/index.ts";
import { createLog, withoutRepeats } from "../../runtime/log.ts";
import { shutdownSignal } from "../../runtime/shutdown.ts";
import { systemClock } from "../../runtime/time.ts";
import { defineCommand } from "../command.ts";
import { COMMANDS } from "../commands.ts";
import { clusterSettings, logSettings } from "../shared-settings.ts";

const clouds = await loadClouds((cloud) => cloud.controller());

export const command = defineCommand({
  usage: "controller",
  description: COMMANDS.controller,
  settings: { ...controllerSettings, ...clouds.settings, ...clusterSettings, ...logSettings },
  bareVariables: true,
  async run(flags, _, given) {
    const plainLog = createLog({ level: flags.logLevel, json: flags.jsonLogging });
    const log = flags.dryRun ? withoutRepeats(plainLog) : plainLog;
    const { kubernetesServiceHost: serviceHost, kubernetesServicePort: servicePort } = flags;
    const connection = await connect({ ...flags, serviceHost, servicePort });
    await runController({
      flags,
      given,
      clouds,
      connection,
      log,
      clock: systemClock,
      signal: shutdownSignal(),
    });
  },
});
