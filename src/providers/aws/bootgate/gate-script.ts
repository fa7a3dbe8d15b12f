import { HOOKS } from "../../../api/marks.ts";
import { GATE_UNIT } from "./detect.ts";

/** In /run, so that every boot starts with the gate shut. NODETIDE_ROOT is empty on a real machine. */
export const OPEN_FILE = `$NODETIDE_ROOT/run/${GATE_UNIT}.open`;

const METADATA = `imds=\${AWS_EC2_METADATA_SERVICE_ENDPOINT:-http://169.254.169.254}
ask() { curl -sf -m 2 --noproxy '*' -X "$1" -H "$2" "\${@:4}" "\${imds%/}/latest/$3"; }
metadata() {
  local token
  token=$(ask PUT 'X-aws-ec2-metadata-token-ttl-seconds: 60' api/token)
  ask GET "X-aws-ec2-metadata-token: $token" "meta-data/$1" "\${@:2}"
}
target() {
  local path=autoscaling/target-lifecycle-state
  metadata $path && return
  [[ $(metadata $path -o /dev/null -w '%{http_code}') == 404 ]] && echo absent
}`;

/** The state is absent on a machine in no group, and may be so for the first moments of one that is in a group. */
const ABSENT_POLLS = 60;

/** Polls with no time limit: a running or hibernated member does not boot again when it is called into service. */
const WAIT = `wait_for_service() {
  local state said=InService absent=0
  until state=$(target) && [[ $state =~ ^(InService|Standby|Detached)$ ]]; do
    if [[ $state == absent ]]; then ((++absent < ${ABSENT_POLLS})) || break; else absent=0; fi
    [[ $state == "$said" ]] || echo "Holding the kubelet: the target state is \${state:-unknown}"
    said=$state
    sleep 1
  done
  touch "${OPEN_FILE}" && systemctl start --no-block kubelet.service
}`;

/**
 * Touches the hook only on the way into the pool: on the way into service the controller keeps it open until the Node
 * is Ready. The heartbeat fits the shortest time-out that a hook can have. Completion is retried, as it fails until
 * the hook is waiting.
 */
const WARM_UP = `hook() {
  local id group region
  id=$(metadata instance-id) && region=$(metadata placement/region) &&
    group=$(aws autoscaling describe-auto-scaling-instances --region "$region" --instance-ids "$id" --output text \\
      --query "AutoScalingInstances[?LifecycleState=='Warmed:Pending:Wait'].AutoScalingGroupName") &&
    [[ $group ]] && aws autoscaling "$@" --region "$region" --instance-id "$id" \\
      --auto-scaling-group-name="$group" --lifecycle-hook-name ${HOOKS.launch}
}
warming() {
  local state
  until state=$(target) && [[ $state != absent || -e "${OPEN_FILE}" ]]; do sleep 2; done
  [[ $state == Warmed:* ]]
}
warm_up() {
  warming || return 0
  if (($#)); then
    "$@" &
    while kill -0 $! 2>/dev/null; do
      ((tick++ % 20)) || hook record-lifecycle-action-heartbeat
      sleep 1
    done
  fi
  for pause in 0 2 10; do
    sleep "$pause"
    warming || return 0
    hook complete-lifecycle-action --lifecycle-action-result CONTINUE && echo "Warmed up" && return
  done
  echo "Could not complete ${HOOKS.launch}; the nodetide controller will"
}`;

/** Runs on the machine: `wait` delays the kubelet, and `warm-up [COMMAND]` ends the warming after COMMAND. */
export const GATE_SCRIPT = `#!/bin/bash
${METADATA}
${WAIT}
${WARM_UP}
case $1 in
  wait) wait_for_service ;;
  warm-up) warm_up "\${@:2}" ;;
  *) exit 2 ;;
esac`;
