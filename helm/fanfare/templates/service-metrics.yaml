# The metrics ask for no key, so they have a Service of their own, which stays inside the cluster.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "fanfare.fullname" . }}-metrics
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "fanfare.labels" . | nindent 4 }}
    app.kubernetes.io/component: metrics
spec:
  clusterIP: None
  # A node that has lost its store is not ready, and its metrics are what raises the alert.
  publishNotReadyAddresses: true
  selector:
    {{- include "fanfare.selectorLabels" . | nindent 4 }}
  ports:
    - name: metrics
      port: 9464
      targetPort: metrics
