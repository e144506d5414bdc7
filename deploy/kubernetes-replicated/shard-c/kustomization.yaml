apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources: [../../kubernetes/session]
nameSuffix: -c
labels:
  - pairs: {app.kubernetes.io/name: holdfast, holdfast-shard: c}
    includeSelectors: true

patches:
  - patch: |
      apiVersion: apps/v1
      kind: StatefulSet
      metadata: {name: session}
      spec:
        template:
          spec:
            containers:
              - name: holdfast
                env:
                  - {name: HOLDFAST_NAME, value: c, valueFrom: null}
                  - name: HOLDFAST_RAFT_PEERS
                    value: session-c-0=session-c-0.session-c:9090,session-c-1=session-c-1.session-c:9090,session-c-2=session-c-2.session-c:9090
