{{- if regexMatch "(?m)^store\\s*:" .Values.settings }}
{{- fail "settings has a 'store' section. Remove it and use the chart's postgresql, s3, memoryLimitMib and keepFactsDays." }}
{{- end }}
{{- if hasPrefix "{" (trim .Values.settings) }}
{{- fail "settings is written as JSON. Write it as block YAML, so that the chart can add data_dir and store." }}
{{- end }}
# A Secret, because settings hold contract prices and may hold passwords.
apiVersion: v1
kind: Secret
metadata:
  {{- include "gpuledger.metadata" . | nindent 2 }}
data:
  {{- $own := regexReplaceAll "(?m)^data_dir\\s*:.*$" .Values.settings "" }}
  gpuledger.yaml: {{ printf "%s\n%s\n" $own (include "gpuledger.store" .) | b64enc }}
