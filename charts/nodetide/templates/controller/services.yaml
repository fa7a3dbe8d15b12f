{{- $values := .Values.controller }}
{{- $who := list $ "controller" }}
{{- range $port, $wanted := dict "metrics" true "externalgrpc" $values.externalgrpc.enabled }}
{{- if and $values.enabled $wanted }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ include "nodetide.name" (list $ $port) }}
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- include "nodetide.labels" $who | nindent 4 }}
spec:
  selector:
    {{- include "nodetide.selector" $who | nindent 4 }}
  ports:
    - {name: {{ $port }}, port: {{ get $values.ports $port }}, targetPort: {{ $port }}}
{{- end }}
{{- end }}
