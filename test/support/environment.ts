import { devNull } from "node:os";

/** As the caller had it. Only for programs that download: they need its proxies, mirrors and certificates. */
export const CALLER_ENV = { ...process.env };

/** Where programs and scratch files are, the test runner's own state, and the options of the tests themselves. */
const ALLOWED =
  /^(PATH|HOME|TMPDIR|XDG_CACHE_HOME|CI|NODE_ENV|VITEST\w*|PLANNER_\w+|NODETIDE_(TOOLS|CACHE|TEST_\w+))$/;

const NOWHERE = "127.0.0.1:1";

/** No test may find the caller's credentials or cluster, nor fall back to a real endpoint. */
const FIXED = {
  TZ: "UTC",
  KUBECONFIG: devNull,
  AWS_CONFIG_FILE: devNull,
  AWS_SHARED_CREDENTIALS_FILE: devNull,
  AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED: "true",
  AWS_EC2_METADATA_DISABLED: "true",
  AWS_EC2_METADATA_SERVICE_ENDPOINT: `http://${NOWHERE}`,
  AWS_ENDPOINT_URL: `http://${NOWHERE}`,
  INSTANCE_METADATA_URL: `http://${NOWHERE}`,
  GCE_METADATA_HOST: NOWHERE,
  NODETIDE_GCP_ENDPOINT: `http://${NOWHERE}`,
  CLOUDSDK_CONFIG: devNull,
};

export function scrub(env: NodeJS.ProcessEnv) {
  for (const name of Object.keys(env)) if (!ALLOWED.test(name)) delete env[name];
  Object.assign(env, FIXED);
}
