import { parseDuration } from "../runtime/time.ts";

export const AUTOSCALER_PREFIX = "cluster-autoscaler.kubernetes.io/";

export const SAFE_TO_EVICT = `${AUTOSCALER_PREFIX}safe-to-evict`;
export const SAFE_LOCAL_VOLUMES = `${AUTOSCALER_PREFIX}safe-to-evict-local-volumes`;
export const DAEMON_SET_POD = `${AUTOSCALER_PREFIX}daemonset-pod`;
export const SCALE_UP_DELAY = `${AUTOSCALER_PREFIX}pod-scale-up-delay`;
export const SCALE_DOWN_DISABLED = `${AUTOSCALER_PREFIX}scale-down-disabled`;

export const DO_NOT_DISRUPT = "karpenter.sh/do-not-disrupt";

/** Go also reads `+.5h` and `1m500us`. An unreadable value is no duration, as it is for both autoscalers. */
export const goDuration = (text: string | undefined): number | undefined =>
  text === undefined
    ? undefined
    : parseDuration(
        text
          .replace(/^\+/, "")
          .replace(/(?<!\d)\.(?=\d)/g, "0.")
          .replace(/(?<=\d)\.(?!\d)/g, "")
          .replace(/(?<![\d.])[\d.]+[nuµμ]s/g, "0s"),
      );
