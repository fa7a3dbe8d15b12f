# For cert-manager: an authority for this one connection, and a certificate for each end.
# Whoever has a certificate from this authority can remove nodes, so let it sign nothing else.
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: { name: nodetide-self-signed, namespace: kube-system }
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: { name: nodetide-externalgrpc-ca, namespace: kube-system }
spec:
  isCA: true
  commonName: nodetide-externalgrpc-ca
  secretName: nodetide-externalgrpc-ca
  duration: 87600h
  issuerRef: { name: nodetide-self-signed }
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: { name: nodetide-externalgrpc, namespace: kube-system }
spec:
  ca: { secretName: nodetide-externalgrpc-ca }
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: { name: nodetide-externalgrpc-server, namespace: kube-system }
spec:
  secretName: nodetide-externalgrpc-server
  dnsNames: [nodetide-externalgrpc.kube-system.svc]
  usages: [digital signature, key encipherment, server auth]
  issuerRef: { name: nodetide-externalgrpc }
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: { name: nodetide-externalgrpc-client, namespace: kube-system }
spec:
  secretName: nodetide-externalgrpc-client
  commonName: cluster-autoscaler
  # cluster-autoscaler reads it only when it starts. Restart it within 90 days of each renewal.
  duration: 17520h
  renewBefore: 2160h
  usages: [digital signature, key encipherment, client auth]
  issuerRef: { name: nodetide-externalgrpc }
