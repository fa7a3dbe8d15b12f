import { GATE_UNIT, PRE_PULL_UNIT } from "./detect.ts";
import { GATE_SCRIPT, OPEN_FILE } from "./gate-script.ts";
import { prePullScript } from "./pre-pull.ts";

const WARM_UP_UNIT = "nodetide-warm-up";

/**
 * While the gate is shut, a request for the kubelet is skipped and starts the gate, which repeats the request
 * once it opens. Ordering the kubelet after the gate would instead block `systemctl start kubelet`, and
 * the machine would be stopped with the rest of the user's script not run.
 */
const KUBELET_DROP_IN = `[Unit]
ConditionPathExists=${OPEN_FILE}
Wants=${GATE_UNIT}.service`;

const GATE_SERVICE = `[Unit]
Description=Start the kubelet once this machine is bound for service
After=network.target
[Service]
ExecStart=$bin/${GATE_UNIT} wait
RemainAfterExit=yes
Restart=on-failure
RestartSec=5`;

const warmUpService = (pulls: boolean): string => `[Unit]
Description=Tell Auto Scaling when this machine has warmed up
After=cloud-final.service${pulls ? " containerd.service\nWants=containerd.service" : ""}
[Service]
ExecStart=$bin/${GATE_UNIT} warm-up${pulls ? ` $bin/${PRE_PULL_UNIT}` : ""}`;

const putScript = (name: string, text: string): string =>
  `put 755 "$bin/${name}" <<'SCRIPT'\n${text}\nSCRIPT\n`;
const putUnit = (name: string, text: string): string => `put 644 "$units/${name}" <<UNIT\n${text}\nUNIT\n`;

/** The script that sets up the gate on each boot. `images` come from `qualifyImage`. */
export function installer(images: string[]): string {
  const pulls = images.length > 0;
  const files = [
    putUnit(`kubelet.service.d/${GATE_UNIT}.conf`, KUBELET_DROP_IN),
    putUnit(`${GATE_UNIT}.service`, GATE_SERVICE),
    putUnit(`${WARM_UP_UNIT}.service`, warmUpService(pulls)),
    putScript(GATE_UNIT, GATE_SCRIPT),
    ...(pulls ? [putScript(PRE_PULL_UNIT, prePullScript(images))] : []),
  ];
  return `#!/bin/bash
# Made by "nodetide userdata", which replaces this part when run again.
set -e
bin=$NODETIDE_ROOT/usr/local/bin
units=$NODETIDE_ROOT/etc/systemd/system
put() { mkdir -p "\${2%/*}" && cat >"$2.new" && chmod "$1" "$2.new" && mv "$2.new" "$2"; }

${files.join("\n")}
systemctl daemon-reload
systemctl start --no-block ${WARM_UP_UNIT}.service
`;
}
