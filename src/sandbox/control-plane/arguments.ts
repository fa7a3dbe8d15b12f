// Paths are relative to the workspace, which is the working directory of every process.

// etcd has no authentication, so it listens on socket files in the private folder. It wants them named host:port.
export const ETCD_SOCKET = "etcd:2379";
const ETCD_PEER_URL = "unix://etcd:2380";

export const ETCD_ARGS = [
  "--data-dir=etcd",
  `--listen-client-urls=unix://${ETCD_SOCKET}`,
  `--advertise-client-urls=unix://${ETCD_SOCKET}`,
  `--listen-peer-urls=${ETCD_PEER_URL}`,
  `--initial-advertise-peer-urls=${ETCD_PEER_URL}`,
  `--initial-cluster=default=${ETCD_PEER_URL}`,
  "--enable-grpc-gateway=false",
  "--unsafe-no-fsync",
  `--quota-backend-bytes=${8 * 2 ** 30}`,
];

/** The first address of the Services' range, which the Service `kubernetes` takes. */
export const API_SERVICE_ADDRESS = "10.96.0.1";

export const apiServerArgs = (port: number): string[] => [
  `--etcd-servers=unix://${ETCD_SOCKET}`,
  "--bind-address=127.0.0.1",
  "--advertise-address=127.0.0.1",
  "--endpoint-reconciler-type=none",
  `--secure-port=${port}`,
  "--tls-cert-file=pki/server.crt",
  "--tls-private-key-file=pki/server.key",
  "--token-auth-file=pki/tokens.csv",
  "--enable-bootstrap-token-auth",
  "--authorization-mode=Node,RBAC",
  "--service-account-issuer=https://kubernetes.default.svc",
  "--service-account-key-file=pki/signing.key",
  "--service-account-signing-key-file=pki/signing.key",
  "--service-cluster-ip-range=10.96.0.0/16",
  "--allow-privileged",
  "--profiling=false",
];

export const schedulerConfig = (kubeconfig: string): object => ({
  apiVersion: "kubescheduler.config.k8s.io/v1",
  kind: "KubeSchedulerConfiguration",
  clientConnection: { kubeconfig, qps: 1000, burst: 2000 },
  leaderElection: { leaderElect: false },
});

const CONTROLLERS = [
  "clusterrole-aggregation",
  "daemonset",
  "deployment",
  "disruption",
  "garbage-collector",
  "job",
  "namespace",
  "node-lifecycle",
  "persistentvolume-attach-detach",
  "persistentvolume-binder",
  "persistentvolume-protection",
  "persistentvolumeclaim-protection",
  "pod-garbage-collector",
  "replicaset",
  "serviceaccount",
  "statefulset",
  "taint-eviction",
  "validatingadmissionpolicy-status",
];

export const controllerManagerArgs = (kubeconfig: string, nodeGraceSeconds: number): string[] => [
  `--kubeconfig=${kubeconfig}`,
  "--secure-port=0",
  "--leader-elect=false",
  `--controllers=${CONTROLLERS.map((name) => `${name}-controller`).join(",")}`,
  "--kube-api-qps=1000",
  "--kube-api-burst=2000",
  "--node-monitor-period=1s",
  `--node-monitor-grace-period=${nodeGraceSeconds}s`,
  // The default lets one silent node be tainted every ten seconds.
  "--node-eviction-rate=100",
  // The default folder is outside the workspace, and would be created.
  "--flex-volume-plugin-dir=flex-volumes",
];
