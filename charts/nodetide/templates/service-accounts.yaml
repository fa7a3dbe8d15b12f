{{- range $process := list "agent" "controller" }}
{{- $values := get $.Values $process }}
{{- $who := list $ $process }}
{{- if $values.enabled }}
{{- if $values.serviceAccount.create }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "nodetide.serviceAccountName" $who | quote }}
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- include "nodetide.labels" $who | nindent 4 }}
  {{- with $values.serviceAccount.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "nodetide.clusterMetadata" $who | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ include "nodetide.name" $who }}
subjects:
  {{- include "nodetide.subjects" $who | nindent 2 }}
{{- end }}
{{- end }}
