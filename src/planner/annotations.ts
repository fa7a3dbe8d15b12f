export const AUTOSCALER_PREFIX = "cluster-autoscaler.kubernetes.io/";

export const SAFE_TO_EVICT = `${AUTOSCALER_PREFIX}safe-to-evict`;
export const SAFE_LOCAL_VOLUMES = `${AUTOSCALER_PREFIX}safe-to-evict-local-volumes`;
export const SCALE_UP_DELAY = `${AUTOSCALER_PREFIX}pod-scale-up-delay`;
export const SCALE_DOWN_DISABLED = `${AUTOSCALER_PREFIX}scale-down-disabled`;
