import { devNull } from "node:os";

// No test may find the caller's credentials or cluster, nor fall back to a real endpoint.
const inherited = /^(AWS_|GOOGLE_|GCLOUD_|GCE_|CLOUDSDK_|KUBE|HELM_|NODETIDE_(?!TOOLS$|CACHE))/;
for (const name of Object.keys(process.env)) {
  if (inherited.test(name)) delete process.env[name];
}

const nowhere = "127.0.0.1:1";
Object.assign(process.env, {
  KUBECONFIG: devNull,
  AWS_CONFIG_FILE: devNull,
  AWS_SHARED_CREDENTIALS_FILE: devNull,
  AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED: "true",
  AWS_EC2_METADATA_DISABLED: "true",
  AWS_EC2_METADATA_SERVICE_ENDPOINT: `http://${nowhere}`,
  AWS_ENDPOINT_URL: `http://${nowhere}`,
  INSTANCE_METADATA_URL: `http://${nowhere}`,
  GCE_METADATA_HOST: nowhere,
  NODETIDE_GCP_ENDPOINT: `http://${nowhere}`,
  CLOUDSDK_CONFIG: devNull,
});
