# Push the image and put its name below. Then:
#   kubectl create secret generic chordal --from-file=ring-secret --from-file=token
# For atomic keys, once it has rolled out:
#   kubectl exec chordal-0 -- chordal atomic init
apiVersion: v1
kind: Service
metadata: { name: chordal }
spec:
  # The pods must find each other before any is ready.
  clusterIP: None
  publishNotReadyAddresses: true
  selector: { app: chordal }
  ports: [{ name: peers, port: 4242 }]
---
apiVersion: v1
kind: Service
metadata: { name: chordal-clients }
spec:
  selector: { app: chordal }
  ports: [{ name: redis, port: 6380 }, { name: http, port: 8042 }]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: { name: chordal }
spec:
  maxUnavailable: 1
  selector: { matchLabels: { app: chordal } }
---
apiVersion: apps/v1
kind: StatefulSet
metadata: { name: chordal }
spec:
  serviceName: chordal
  replicas: 3
  # Only this policy holds a rollout while some pod is down, and shrinks by one pod at a time.
  podManagementPolicy: OrderedReady
  selector: { matchLabels: { app: chordal } }
  template:
    metadata: { labels: { app: chordal } }
    spec:
      # They would set variables that start as ours do.
      enableServiceLinks: false
      automountServiceAccountToken: false
      # Otherwise every mount would open the node's private directory to the group.
      securityContext: { runAsNonRoot: true, fsGroup: 4242, fsGroupChangePolicy: OnRootMismatch }
      terminationGracePeriodSeconds: 630
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: topology.kubernetes.io/zone
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: { matchLabels: { app: chordal } }
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: { matchLabels: { app: chordal } }
      containers:
        - name: chordal
          image: chordal
          env:
            # After a restart, a cache would keep the pod's name at its old address for a while.
            - { name: POD_IP, valueFrom: { fieldRef: { fieldPath: status.podIP } } }
            - { name: CHORDAL_ADVERTISE, value: "[$(POD_IP)]:4242" }
            # Kubernetes 1.35 gives a pod this label of its node. Without it there are no zones.
            - name: CHORDAL_ZONE
              valueFrom: { fieldRef: { fieldPath: "metadata.labels['topology.kubernetes.io/zone']" } }
            - { name: CHORDAL_JOIN, value: "chordal-0.chordal:4242,chordal-1.chordal:4242,chordal-2.chordal:4242" }
            - { name: CHORDAL_MIN_COPIES, value: "2" }
            - { name: CHORDAL_SECRET_FILE, value: /run/secrets/ring-secret }
            - { name: CHORDAL_TOKEN_FILE, value: /run/secrets/token }
            - { name: CHORDAL_LOG_JSON, value: "true" }
          ports: [{ name: redis, containerPort: 6380 }, { name: http, containerPort: 8042 }]
          # The memory is for the default --row-cache, with room for large values on their way.
          resources:
            requests: { cpu: 250m, memory: 512Mi }
            limits: { memory: 2Gi }
          # These ask the node's own port, and so hold with TLS on the fronts too. A large store takes a while to open.
          startupProbe: { exec: { command: [chordal, status] }, periodSeconds: 1, timeoutSeconds: 5, failureThreshold: 600 }
          livenessProbe: { exec: { command: [chordal, status] }, timeoutSeconds: 10, failureThreshold: 6 }
          readinessProbe: { exec: { command: [chordal, status, --ready] }, periodSeconds: 3, timeoutSeconds: 5 }
          # The node serves on until load balancers have let go of it, and the others can do without it.
          lifecycle: { preStop: { exec: { command: [sh, -c, "sleep 5 && chordal wait --timeout 10m"] } } }
          volumeMounts:
            - { name: data, mountPath: /var/lib/chordal }
            - { name: secrets, mountPath: /run/secrets, readOnly: true }
      volumes: [{ name: secrets, secret: { secretName: chordal, defaultMode: 0440 } }]
  volumeClaimTemplates:
    - metadata: { name: data }
      spec: { accessModes: [ReadWriteOnce], resources: { requests: { storage: 10Gi } } }
