# Values for cluster-autoscaler's own Helm chart, installed in kube-system beside nodetide.
cloudProvider: externalgrpc
# The chart makes no Deployment without this. The provider ignores it.
autoDiscovery:
  clusterName: unused
extraArgs:
  cloud-config: /etc/nodetide/config/cloud-config.yaml
extraVolumes:
  - { name: nodetide-config, configMap: { name: nodetide-cloud-config } }
  - { name: nodetide-tls, secret: { secretName: nodetide-externalgrpc-client } }
extraVolumeMounts:
  - { name: nodetide-config, mountPath: /etc/nodetide/config, readOnly: true }
  - { name: nodetide-tls, mountPath: /etc/nodetide/tls, readOnly: true }
extraObjects:
  - apiVersion: v1
    kind: ConfigMap
    metadata: { name: nodetide-cloud-config, namespace: kube-system }
    data:
      cloud-config.yaml: |
        address: nodetide-externalgrpc.kube-system.svc:8086
        cert: /etc/nodetide/tls/tls.crt
        key: /etc/nodetide/tls/tls.key
        cacert: /etc/nodetide/tls/ca.crt
