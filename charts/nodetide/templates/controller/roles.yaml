{{- define "nodetide.leaseRules" -}}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [nodetide-controller], verbs: [get, update]}
{{- end }}

{{- define "nodetide.timelineRules" -}}
- {apiGroups: [""], resources: [events], verbs: [list, watch]}
{{- end }}

{{- define "nodetide.joinTokenRules" -}}
- {apiGroups: [""], resources: [secrets], verbs: [create, delete]}
{{- end }}

{{- define "nodetide.clusterApiRules" -}}
- {apiGroups: [cluster.x-k8s.io], resources: [machines], verbs: [get, list, watch, patch, delete]}
- {apiGroups: [cluster.x-k8s.io], resources: [machinesets, machinedeployments, clusters], verbs: [get]}
- {apiGroups: [infrastructure.cluster.x-k8s.io], resources: [gcpmachines], verbs: [get]}
{{- end }}

{{- if .Values.controller.enabled }}
{{- $values := .Values.controller }}
{{- $drains := include "nodetide.controllerDrains" . }}
{{- $localMachines := and $values.clusterApi.enabled (not $values.clusterApi.kubeconfigSecret.name) }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "nodetide.clusterMetadata" (list $ "controller") | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, watch]}
  - {apiGroups: [nodetide.io], resources: [nodegroups], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
  {{- if or $values.labels $drains }}
  # Labels, and the marks of a drain
  - {apiGroups: [""], resources: [nodes], verbs: [patch]}
  {{- end }}
  {{- if $drains }}
  # Drains
  {{- include "nodetide.drainRules" . | nindent 2 }}
  {{- end }}
  {{- if ne $values.nodeGroups "none" }}
  # NodeGroups
  - {apiGroups: [nodetide.io], resources: [nodegroups/status], verbs: [update]}
  {{- end }}
  {{- if eq $values.nodeGroups "all" }}
  # The finalizer
  - {apiGroups: [nodetide.io], resources: [nodegroups], verbs: [patch]}
  # Clearing away what a stopped or deleted machine leaves behind
  - {apiGroups: [""], resources: [nodes, pods], verbs: [delete]}
  # Working out which pods fit where
  - {apiGroups: [""], resources: [namespaces, persistentvolumeclaims, persistentvolumes], verbs: [list, watch]}
  - {apiGroups: [apps], resources: [daemonsets], verbs: [list, watch]}
  - {apiGroups: [storage.k8s.io], resources: [storageclasses, csinodes], verbs: [list, watch]}
  {{- end }}
  {{- if $values.startBeforeEvict }}
  # Starting a pod's replacement before its eviction
  - {apiGroups: [""], resources: [pods], verbs: [get, patch]}
  - {apiGroups: [""], resources: [services], verbs: [list, watch]}
  - {apiGroups: [apps], resources: [deployments], verbs: [get, list, watch]}
  - {apiGroups: [apps], resources: [replicasets], verbs: [get]}
  {{- end }}
  {{- if $values.autoDiscovery }}
  # Discovery
  - {apiGroups: [nodetide.io], resources: [nodegroups], verbs: [create, patch, delete]}
  {{- end }}
  {{- if $values.clusterApi.enabled }}
  # Freeing the volumes of a Machine whose VM is off
  - {apiGroups: [""], resources: [nodes], verbs: [patch]}
  - {apiGroups: [""], resources: [pods], verbs: [list, delete]}
  {{- end }}
  {{- if and $localMachines (not $values.clusterApi.namespace) }}
  # Cluster API
  {{- include "nodetide.clusterApiRules" . | nindent 2 }}
  {{- end }}
{{- include "nodetide.controllerRole" (list $ "lease" .Release.Namespace "nodetide.leaseRules") }}
{{- if $values.dashboard }}
{{- include "nodetide.controllerRole" (list $ "dashboard" "default" "nodetide.timelineRules") }}
{{- end }}
{{- if $values.bootstrapTokens }}
{{- include "nodetide.controllerRole" (list $ "join-tokens" "kube-system" "nodetide.joinTokenRules") }}
{{- end }}
{{- if and $localMachines $values.clusterApi.namespace }}
{{- include "nodetide.controllerRole" (list $ "cluster-api" $values.clusterApi.namespace "nodetide.clusterApiRules") }}
{{- end }}
{{- end }}
