{{- if and .Values.controller.enabled .Values.controller.podDisruptionBudget }}
{{- $who := list $ "controller" }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "nodetide.metadata" $who | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "nodetide.selector" $who | nindent 6 }}
{{- end }}
