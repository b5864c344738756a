{{- if and (include "gpuledger.isStateful" .) (not .Values.persistence.existingClaim) }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  {{- include "gpuledger.metadata" . | nindent 2 }}
  annotations:
    helm.sh/resource-policy: keep  # It holds issued invoices.
spec:
  accessModes: [ReadWriteOnce]
  {{- if kindIs "string" .Values.persistence.storageClass }}
  storageClassName: {{ quote .Values.persistence.storageClass }}
  {{- end }}
  resources:
    requests:
      storage: {{ .Values.persistence.size }}
{{- end }}
