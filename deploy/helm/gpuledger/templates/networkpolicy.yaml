{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "gpuledger.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "gpuledger.selector" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{port: http}]
      from:
        - podSelector: {}
        {{- range .Values.networkPolicy.fromNamespaces }}
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: {{ quote . }}}
        {{- end }}
  egress:
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    {{- if .Values.postgresql.secret }}
    - ports: [{port: {{ .Values.postgresql.port }}}]
    {{- end }}
    {{- if .Values.s3.url }}
    {{- $endpoint := urlParse .Values.s3.endpoint }}
    {{- $usual := eq $endpoint.scheme "http" | ternary "80" "443" }}
    - ports: [{port: {{ regexFind ":[0-9]+$" $endpoint.host | trimPrefix ":" | default $usual }}}]
    {{- end }}
    {{- with .Values.networkPolicy.egress }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
{{- end }}
