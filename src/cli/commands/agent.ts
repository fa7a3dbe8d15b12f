import { runAgent } from "../../agent/main.ts";
import { agentSettings } from "../../agent/settings.ts";
import { connect } from "../../kube/connection.ts";
import { loadClouds } from "../../providers/index.ts";
import { UsageError } from "../../runtime/errors.ts";
import { createLog } from "../../runtime/log.ts";
import { warnUnused } from "../../runtime/settings.ts";
import { shutdownSignal } from "../../runtime/shutdown.ts";
import { systemClock as clock } from "../../runtime/time.ts";
import { defineCommand } from "../command.ts";
import { COMMANDS } from "../commands.ts";
import { clusterSettings, logSettings } from "../shared-settings.ts";

const clouds = await loadClouds((cloud) => cloud.agent());

export const command = defineCommand({
  usage: "agent",
  description: COMMANDS.agent,
  settings: { ...agentSettings, ...clouds.settings, ...clusterSettings, ...logSettings },
  bareVariables: true,
  async run(flags, _, given) {
    if (!flags.nodeName) throw new UsageError("Name this machine's Node with --node-name or NODE_NAME.");
    const log = createLog({ level: flags.logLevel, json: flags.jsonLogging });
    if (flags.evictByTaint && !flags.markOnly)
      warnUnused({ evictByTaint: agentSettings.evictByTaint }, given, "it needs --mark-only", log);
    const machines = await clouds.setUp(flags, { log, clock }, given);
    const stop = shutdownSignal();
    const { kubernetesServiceHost: serviceHost, kubernetesServicePort: servicePort } = flags;
    const connection = await connect({ ...flags, serviceHost, servicePort });
    await runAgent({ flags, machines, connection, log, clock, stop });
  },
});
