{{- if and .Values.controller.enabled .Values.controller.prices }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "nodetide.metadata" (list $ "controller") | nindent 2 }}
data:
  prices.yaml: {{ toYaml .Values.controller.prices | quote }}
{{- end }}
