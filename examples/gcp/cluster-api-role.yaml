# What "nodetide controller --cluster-api" needs in the management cluster. Bind it to the identity in
# --management-kubeconfig: with a ClusterRoleBinding, or with a RoleBinding and --cluster-api-namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nodetide-cluster-api
rules:
  - apiGroups: [cluster.x-k8s.io]
    resources: [machines]
    verbs: [get, list, watch, patch, delete]
  - apiGroups: [cluster.x-k8s.io]
    resources: [machinesets, machinedeployments, clusters]
    verbs: [get]
  - apiGroups: [infrastructure.cluster.x-k8s.io]
    resources: [gcpmachines]
    verbs: [get]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
