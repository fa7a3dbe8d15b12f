{{- define "nodetide.drainRules" -}}
- {apiGroups: [""], resources: [pods], verbs: [list, watch]}
- {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
- {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}
{{- if .Values.deleteBlockedPods }}
- {apiGroups: [""], resources: [pods], verbs: [delete]}
{{- end }}
{{- end }}

{{/* A Role of the controller's, and its binding. Takes a list: $, the name's end, a namespace and the rules. */}}
{{- define "nodetide.controllerRole" -}}
{{- $ := first . }}
{{- $who := list $ "controller" }}
{{- $name := include "nodetide.name" (list $ (index . 1)) }}
{{- $metadata := dict "name" $name "namespace" (index . 2) "labels" (include "nodetide.labels" $who | fromYaml) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- toYaml $metadata | nindent 2 }}
rules:
  {{- include (last .) $ | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- toYaml $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects:
  {{- include "nodetide.subjects" $who | nindent 2 }}
{{- end }}

{{/* The binding of an admission policy. Takes a list: $, the process, and the policy's name. */}}
{{- define "nodetide.policyBinding" -}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ last . }}
  labels:
    {{- include "nodetide.labels" (initial .) | nindent 4 }}
spec:
  policyName: {{ last . }}
  validationActions: [Deny]
{{- end }}

{{/* Variables for a policy on Nodes: the labels that a request adds, changes or removes. */}}
{{- define "nodetide.changedLabels" -}}
- name: before
  expression: oldObject.metadata.?labels.orValue({})
- name: after
  expression: object.metadata.?labels.orValue({})
- name: changedLabels
  expression: >-
    variables.after.filter(key, !(key in variables.before) || variables.before[key] != variables.after[key])
    + variables.before.filter(key, !(key in variables.after))
{{- end }}
