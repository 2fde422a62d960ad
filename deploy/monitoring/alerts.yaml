# Every replica reports every app's state, so each rule combines the replicas into one alert.
# job and namespace are those of the scraped Pods, and keep two installations apart.
groups:
  - name: gitsync
    rules:
      - alert: GitsyncDown
        expr: absent(gitsync_build_info)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No gitsync replica answers, so nothing is deployed or repaired

      - alert: GitsyncAppDegraded
        expr: max by (job, namespace, app) (gitsync_app_health_state{state="Degraded"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.app }} is Degraded; see gitsync status {{ $labels.app }}"

      - alert: GitsyncSyncFailed
        expr: max by (job, namespace, app) (gitsync_app_sync_state{state="Failed"})
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.app }} fails to sync; see gitsync status {{ $labels.app }}"

      - alert: GitsyncAppBehindGit
        expr: max by (job, namespace, app) (gitsync_app_sync_state{state=~"Syncing|OutOfSync|RolledBack"})
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.app }} has not matched Git for 30 minutes"

      - alert: GitsyncAppHeld
        expr: max by (job, namespace, app) (gitsync_app_held) == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.app }} waits for gitsync approve {{ $labels.app }}"

      - alert: GitsyncAppLeftSuspended
        expr: max by (job, namespace, app) (gitsync_app_suspended) == 1
        for: 1d
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.app }} has been suspended for a day"

      - alert: GitsyncAppsUnattended
        expr: count by (job, namespace) (min by (job, namespace, app) (gitsync_app_unattended) == 1)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "No replica runs {{ $value }} of the apps"

      - alert: GitsyncGitUnreachable
        expr: count by (job, namespace) (max by (job, namespace, app) (gitsync_app_poll_failing) == 1)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Git cannot be polled for {{ $value }} of the apps, which get no new commits"

      - alert: GitsyncRepeatedDrift
        expr: sum by (job, namespace, app) (increase(gitsync_drift_repairs_total[30m])) > 10
        labels: {severity: warning}
        annotations:
          summary: "Something keeps changing the objects of {{ $labels.app }}"

      - alert: GitsyncConfigInvalid
        expr: max by (job, namespace) (gitsync_config_errors) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: gitsync's config has a mistake, which its page and log name

      - alert: GitsyncApiRequestsFailing
        expr: |
          sum by (job, namespace) (rate(gitsync_api_requests_total{code=~"error|401|429|5.."}[10m]))
            / sum by (job, namespace) (rate(gitsync_api_requests_total[10m])) > 0.2
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over a fifth of gitsync's requests to the cluster fail

      - alert: GitsyncNotificationsFailing
        expr: sum by (job, namespace, type) (increase(gitsync_notification_failures_total[10m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Notifications of type {{ $labels.type }} are not delivered; the log says why"
