# Prometheus rules. Each alert has an entry of the same name in docs/how-to/runbook.md.
# Every replica reports on every group, so the rules drop the labels that tell replicas apart.
groups:
  - name: nodetide
    rules:
      - alert: NodetideNoLeader
        expr: max without (instance, pod) (nodetide_leader) == 0 or absent(nodetide_leader)
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: No nodetide controller leads, so no group grows or shrinks.
          runbook: docs/how-to/runbook.md#nodetidenoleader

      - alert: NodetideKubernetesUnreachable
        expr: nodetide_kubernetes_stale == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The nodetide controller at {{ $labels.instance }} cannot watch Kubernetes.
          runbook: docs/how-to/runbook.md#nodetidekubernetesunreachable

      - alert: NodetideGroupNotReady
        expr: max without (instance, pod) (nodetide_group_condition{condition="Ready"}) == 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: NodeGroup {{ $labels.group }} is not as declared.
          runbook: docs/how-to/runbook.md#nodetidegroupnotready

      - alert: NodetideMassFailure
        expr: max without (instance, pod) (nodetide_group_condition{condition="Stable"}) == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: Many machines of {{ $labels.group }} seem to have failed at once, and nodetide holds back.
          runbook: docs/how-to/runbook.md#nodetidemassfailure

      - alert: NodetideRenewalHalted
        expr: max without (instance, pod) (nodetide_group_renewal_halted) == 1
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: The new template version of {{ $labels.group }} has failed, and its roll is halted.
          runbook: docs/how-to/runbook.md#nodetiderenewalhalted

      - alert: NodetideGroupBelowTarget
        expr: |
          max without (instance, pod, phase) (nodetide_machines{phase="Ready"})
            < max without (instance, pod) (nodetide_group_target_size)
          unless max without (instance, pod) (nodetide_group_paused) == 1
        for: 20m
        labels:
          severity: warning
        annotations:
          summary: NodeGroup {{ $labels.group }} has fewer Ready machines than its target.
          runbook: docs/how-to/runbook.md#nodetidegroupbelowtarget

      - alert: NodetidePodsUnplaceable
        expr: max without (instance, pod) (nodetide_pending_pods{verdict="unplaceable"}) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: No group can make room for {{ $value }} pending pods.
          runbook: docs/how-to/runbook.md#nodetidepodsunplaceable

      # A termination hook that nodetide holds lapses after about 12 minutes.
      - alert: NodetideDrainStuck
        expr: max without (instance, pod) (nodetide_oldest_drain_seconds) > 300
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: A drain in {{ or $labels.group "no group" }} has lasted over 5 minutes.
          runbook: docs/how-to/runbook.md#nodetidedrainstuck

      - alert: NodetideBlockedPodsDeleted
        expr: sum without (instance, pod) (increase(nodetide_blocked_pods_deleted_total[15m])) > 0
        labels:
          severity: warning
        annotations:
          summary: Pods were deleted against their disruption budget, because their machine was about to stop.
          runbook: docs/how-to/runbook.md#nodetideblockedpodsdeleted

      - alert: NodetideCloudCallsFailing
        expr: |
          sum without (instance, pod, action, result) (rate(nodetide_cloud_calls_total{result!="ok"}[10m]))
            / sum without (instance, pod, action, result) (rate(nodetide_cloud_calls_total[10m]))
            > 0.2
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Over a fifth of nodetide's calls to {{ $labels.cloud }} fail.
          runbook: docs/how-to/runbook.md#nodetidecloudcallsfailing
