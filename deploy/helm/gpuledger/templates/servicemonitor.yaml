{{- with .Values.serviceMonitor }}
{{- if .enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "gpuledger.metadata" $ | nindent 2 }}
    {{- with .labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  selector:
    matchLabels:
      {{- include "gpuledger.selector" $ | nindent 6 }}
  endpoints:
    - port: http
      path: /metrics
      interval: {{ .interval }}
      honorLabels: true
      authorization:
        credentials:
          name: {{ required "/metrics needs a token. Put one from `gpuledger token create --role operator` in a Secret, and name it in serviceMonitor.tokenSecret." .tokenSecret }}
          key: token
{{- end }}
{{- end }}
