# Needs your image, the Secret of secret.example.yaml, and the ReadOnlyMany claim of claim.example.yaml.
apiVersion: apps/v1
kind: Deployment
metadata: {name: affineur}
spec:
  selector:
    matchLabels: {app: affineur}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  template:
    metadata:
      labels: {app: affineur}
    spec:
      enableServiceLinks: false  # they would set AFFINEUR_PORT to tcp://...
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 45
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: affineur
          image: affineur:local  # replace with the image that you pushed to your registry
          ports:
            - {name: http, containerPort: 8000}
          envFrom:
            - secretRef: {name: affineur}
          env:
            - {name: AFFINEUR_BUNDLE, value: /models/bundle}
            - {name: AFFINEUR_DRAIN_SECONDS, value: "5"}
          resources:  # room for two models, during a swap
            requests: {cpu: "2", memory: 1Gi}
            limits: {cpu: "2", memory: 2Gi}
          startupProbe:
            httpGet: {path: /health/ready, port: http}
            periodSeconds: 2
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /health/ready, port: http}
            periodSeconds: 5
            timeoutSeconds: 4
          livenessProbe:
            httpGet: {path: /health/live, port: http}
            periodSeconds: 15
            timeoutSeconds: 5
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: models, mountPath: /models, readOnly: true}
            - {name: scratch, mountPath: /tmp}
      volumes:
        - name: models
          persistentVolumeClaim: {claimName: affineur-models, readOnly: true}
        - name: scratch
          emptyDir: {}
---
apiVersion: v1
kind: Service
metadata: {name: affineur}
spec:
  selector: {app: affineur}
  ports:
    - {name: http, port: 80, targetPort: http}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: affineur}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: affineur}
  minReplicas: 2
  maxReplicas: 8
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 60}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: affineur}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: affineur}
