{{/* A policy on the controller's requests, up to its rules. Takes a list: $, its name, a resource and operations. */}}
{{- define "nodetide.controllerPolicy" -}}
{{- $who := list (first .) "controller" -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ index . 1 }}
  labels:
    {{- include "nodetide.labels" $who | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [{{ index . 2 }}], operations: [{{ last . }}]}
  matchConditions:
    {{- include "nodetide.isCaller" $who | nindent 4 }}
{{- end }}

{{- if and .Values.controller.enabled .Values.admissionPolicy.enabled }}
{{- $who := list $ "controller" }}

{{- if and .Values.controller.labels (not (or (include "nodetide.controllerDrains" .) .Values.controller.clusterApi.enabled)) }}
{{- $name := include "nodetide.name" (list $ "labels") }}
---
# The right to patch a Node includes setting a NoExecute taint, which evicts.
{{ include "nodetide.controllerPolicy" (list $ $name "nodes" "UPDATE") }}
  variables:
    {{- include "nodetide.changedLabels" . | nindent 4 }}
  validations:
    - expression: >-
        object.spec == oldObject.spec &&
        object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences &&
        variables.changedLabels.all(key,
          key.startsWith('nodetide.io/') || key in ['alpha.eksctl.io/instance-id', 'node-lifecycle'] ||
          (key in ['topology.kubernetes.io/zone', 'topology.kubernetes.io/region'] && !(key in variables.before)))
      message: nodetide's controller is installed without drains, and may change only its own labels
      reason: Forbidden
{{ include "nodetide.policyBinding" (append $who $name) }}
{{- end }}

{{- if .Values.controller.startBeforeEvict }}
{{- $name := include "nodetide.name" (list $ "pods") }}
---
# The right to patch a pod includes changing its image.
{{ include "nodetide.controllerPolicy" (list $ $name "pods" "UPDATE") }}
  variables:
    {{- include "nodetide.changedLabels" . | nindent 4 }}
  validations:
    - expression: >-
        object.spec == oldObject.spec &&
        variables.changedLabels.all(key, key in ['pod-template-hash', 'nodetide.io/pod-template-hash'])
      message: nodetide's controller may change no pod's spec, and no label but pod-template-hash
      reason: Forbidden
{{ include "nodetide.policyBinding" (append $who $name) }}
{{- end }}

{{- if .Values.controller.bootstrapTokens }}
{{- $name := include "nodetide.name" (list $ "join-tokens") }}
---
{{ include "nodetide.controllerPolicy" (list $ $name "secrets" "CREATE, DELETE") }}
  validations:
    - expression: >-
        (request.operation == 'DELETE' ? oldObject : object).type == 'bootstrap.kubernetes.io/token'
      message: nodetide's controller may make and delete join tokens, and no other Secret
      reason: Forbidden
{{ include "nodetide.policyBinding" (append $who $name) }}
{{- end }}
{{- end }}
