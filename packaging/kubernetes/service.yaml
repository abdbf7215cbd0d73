# Attests a GPU service without changing its image. A pod is ready only while the verifier has a fresh `pass` for it.
# See docs/guides/service.md.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: attested-web
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: attested-web
  template:
    metadata:
      labels:
        app.kubernetes.io/name: attested-web
    spec:
      automountServiceAccountToken: false
      # gunicorn gives its workers 30 s, and the agent then waits up to 20 s for a verifier that is away.
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsUser: 0
        seccompProfile:
          type: RuntimeDefault
      initContainers:
        # An emptyDir is open to all, and the cache must not be.
        - name: install
          image: registry.example/warpguard:0.1.0
          command: [sh, -c, 'cp -R /opt/warpguard/bin /opt/warpguard/lib /warpguard && chmod 700 /var/cache/warpguard']
          securityContext: &confined
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: warpguard, mountPath: /warpguard}
            - {name: cache, mountPath: /var/cache/warpguard}
      containers:
        - name: web
          image: registry.example/web:1.0
          command: [/warpguard/bin/warpguard, attest, --]
          args: [gunicorn, --workers=2, --bind=0.0.0.0:8000, 'app:app']
          env:
            - {name: WARPGUARD_NAME, value: web}
            - {name: WARPGUARD_USER, value: '65532:65532'}
            - {name: WARPGUARD_MODEL, value: /etc/warpguard/models/web-1}
            - {name: WARPGUARD_VERIFIER, value: 'warpguard-verifier:7433'}
            - {name: WARPGUARD_TRUST, value: /etc/warpguard/trust/verifier.pub}
            - {name: WARPGUARD_KEY, value: /etc/warpguard/key/prover.key}
            - {name: WARPGUARD_CACHE_DIR, value: /var/cache/warpguard}
          ports:
            - {name: http, containerPort: 8000}
          readinessProbe:
            tcpSocket: {port: http}
          resources:
            limits: {nvidia.com/gpu: 1}
          # The agent is root, with what it needs to start, follow and signal another user's processes.
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              add: [SETUID, SETGID, KILL, SYS_PTRACE]
          volumeMounts:
            - {name: warpguard, mountPath: /warpguard, readOnly: true}
            - {name: cache, mountPath: /var/cache/warpguard}
            - {name: key, mountPath: /etc/warpguard/key, readOnly: true}
            - {name: trust, mountPath: /etc/warpguard/trust, readOnly: true}
            - {name: models, mountPath: /etc/warpguard/models, readOnly: true}
            - {name: scratch, mountPath: /tmp}
        # The probe has a container of its own, so that the service never sees the store's password.
        - name: verdict
          image: registry.example/warpguard:0.1.0
          command: [sh, -c, 'trap exit TERM; sleep infinity & wait']
          env:
            - name: STORE
              valueFrom:
                secretKeyRef: {name: warpguard-store, key: url}
          readinessProbe:
            exec:
              command: [sh, -c, '/opt/warpguard/bin/warpguard results status --running --store "$STORE" --host "$(uname -n)" web']
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 1
          securityContext: *confined
      volumes:
        - name: warpguard
          emptyDir: {}
        - name: cache
          emptyDir: {}
        - name: scratch
          emptyDir: {}
        - name: key
          secret: {secretName: warpguard-prover-key, defaultMode: 256} # 0400
        - name: trust
          configMap: {name: warpguard-trust}
        - name: models
          persistentVolumeClaim: {claimName: warpguard-models, readOnly: true}
