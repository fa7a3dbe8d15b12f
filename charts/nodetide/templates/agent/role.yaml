{{- if .Values.agent.enabled }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "nodetide.clusterMetadata" (list $ "agent") | nindent 2 }}
rules:
  # RBAC cannot say "its own node". The admission policy does.
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, watch, patch]}
  {{- if ne .Values.agent.mode "label" }}
  - {apiGroups: [""], resources: [events], verbs: [create]}
  {{- end }}
  {{- if eq (include "nodetide.agentMode" .) "drain" }}
  {{- include "nodetide.drainRules" . | nindent 2 }}
  {{- end }}
{{- end }}
