apiVersion: v1
kind: Service
metadata:
  name: session
spec:
  clusterIP: None
  # Auth and the shards must find each other before they are ready.
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/component: session}
  ports:
    - {name: grpc, port: 9090, targetPort: grpc}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: session
spec:
  serviceName: session
  # Run `holdfast shards add` after raising this, and `shards remove` before lowering it.
  replicas: 3
  podManagementPolicy: Parallel
  persistentVolumeClaimRetentionPolicy: {whenDeleted: Retain, whenScaled: Retain}
  selector:
    matchLabels: {app.kubernetes.io/component: session}
  template:
    metadata:
      labels: {app.kubernetes.io/component: session}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/component: session}
      containers:
        - name: holdfast
          image: holdfast
          imagePullPolicy: IfNotPresent
          args: [session, --grpc-listen=0.0.0.0:9090, --data=/data]
          envFrom:
            - configMapRef: {name: holdfast}
          env:
            - name: HOLDFAST_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
          ports:
            - {name: grpc, containerPort: 9090}
            - {name: admin, containerPort: 8081}
          startupProbe:
            httpGet: {path: /healthz, port: admin}
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 5
            timeoutSeconds: 3
          resources:
            requests: {cpu: 250m, memory: 256Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: secret, mountPath: /etc/holdfast/secret, readOnly: true}
            - {name: data, mountPath: /data}
      volumes:
        - name: secret
          secret: {secretName: holdfast, defaultMode: 0440}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: session
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/component: session}
