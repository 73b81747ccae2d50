{{- if not .Values.etcd.servers }}
{{ include "outfitter.claim" (dict "release" .Release "name" "outfitter" "storage" .Values.storage) }}
{{- end }}
