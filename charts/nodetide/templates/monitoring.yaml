{{- define "nodetide.monitoringMetadata" -}}
{{- $metadata := include "nodetide.metadata" . | fromYaml }}
{{- merge $metadata (pick (first .).Values.monitoring "labels") | toYaml }}
{{- end }}

{{- if and .Values.monitoring.serviceMonitor .Values.controller.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "nodetide.monitoringMetadata" (list $ "controller") | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "nodetide.selector" (list $ "controller") | nindent 6 }}
  endpoints:
    - port: metrics
{{- end }}

{{- if and .Values.monitoring.podMonitor .Values.agent.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- include "nodetide.monitoringMetadata" (list $ "agent") | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "nodetide.selector" (list $ "agent") | nindent 6 }}
  podMetricsEndpoints:
    - port: metrics
{{- end }}

{{- if .Values.monitoring.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "nodetide.monitoringMetadata" (list $ "alerts") | nindent 2 }}
spec:
  {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}

{{- if .Values.monitoring.grafanaDashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- $metadata := include "nodetide.monitoringMetadata" (list $ "grafana") | fromYaml }}
  {{- merge $metadata (dict "labels" (dict "grafana_dashboard" "1")) | toYaml | nindent 2 }}
data:
  nodetide.json: |
    {{- .Files.Get "files/grafana-dashboard.json" | nindent 4 }}
{{- end }}
