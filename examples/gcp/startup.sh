#!/bin/sh
# Joins a VM to a kubeadm cluster with the token that nodetide made for it (join: BootstrapToken).
#
# The image must have containerd, the kubelet and kubeadm. Put this script in the instance template's
# startup-script, beside two more metadata keys:
#   kubeadm-endpoint   the API server, as HOST:PORT
#   kubeadm-ca-hash    the cluster's CA, as sha256:HEX; "kubeadm token create --print-join-command" shows both
set -eu

# Compute Engine runs the script at every boot, and the token is removed after the first.
kubernetes_dir=${KUBERNETES_DIR:-/etc/kubernetes}
if [ -f "$kubernetes_dir/kubelet.conf" ]; then exit 0; fi

metadata() {
  curl --fail --silent --show-error --retry 5 --noproxy '*' --header 'Metadata-Flavor: Google' \
    "http://${GCE_METADATA_HOST:-metadata.google.internal}/computeMetadata/v1/$1" ||
    { echo "Could not read $1 from the metadata server." >&2 && return 1; }
}

token=$(metadata instance/attributes/nodetide-join-token)
endpoint=$(metadata instance/attributes/kubeadm-endpoint)
ca_hash=$(metadata instance/attributes/kubeadm-ca-hash)
project=$(metadata project/project-id)
zone=$(metadata instance/zone)
name=$(metadata instance/name)

# A preempted VM has at most 30 s to shut down. The kubelet uses them to stop its pods, the critical ones last.
patches=$kubernetes_dir/patches
mkdir -p "$patches"
cat >"$patches/kubeletconfiguration-shutdown+merge.yaml" <<EOF
shutdownGracePeriod: 25s
shutdownGracePeriodCriticalPods: 10s
EOF

# A file keeps the token off the command line. nodetide finds a VM's Node by its providerID.
config=$(mktemp)
trap 'rm -f "$config"' EXIT
cat >"$config" <<EOF
apiVersion: kubeadm.k8s.io/v1beta4
kind: JoinConfiguration
discovery:
  bootstrapToken:
    apiServerEndpoint: "$endpoint"
    token: "$token"
    caCertHashes: ["$ca_hash"]
nodeRegistration:
  name: "$name"
  kubeletExtraArgs:
    - name: provider-id
      value: "gce://$project/${zone##*/}/$name"
patches:
  directory: "$patches"
EOF
kubeadm join --config "$config"
