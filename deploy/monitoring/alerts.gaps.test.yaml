# Faults that come and go, and several installations in one Prometheus.
# promtool test rules alerts.gaps.test.yaml
rule_files: [alerts.yaml]
evaluation_interval: 1m

tests:
  - name: one of several installations is down
    interval: 1m
    input_series:
      - {series: 'gitsync_build_info{job="gitsync",namespace="alive"}', values: 1x60}
      - {series: 'up{job="gitsync",namespace="alive"}', values: 1x60}
      - {series: 'gitsync_build_info{job="pods",namespace="scaled-to-zero"}', values: 1x5 stale}
      - {series: 'up{job="team/gitsync",namespace="never-started"}', values: 0x60}
      - {series: 'gitsync_build_info{job="gitsync",namespace="alive",cluster="edge"}', values: 1x5 stale}
      - {series: 'gitsync_build_info{job="gitsync",namespace="upgraded",version="1"}', values: 1x5 stale}
      - {series: 'gitsync_build_info{job="gitsync",namespace="upgraded",version="2"}', values: _x8 1x52}
      - {series: 'up{job="another",namespace="alive"}', values: 0x60}
    alert_rule_test:
      - eval_time: 12m
        alertname: GitsyncDown
        exp_alerts:
          - exp_labels: {job: pods, namespace: scaled-to-zero, severity: critical}
            exp_annotations: &down {summary: "No gitsync replica answers, so nothing is deployed or repaired"}
          - exp_labels: {job: team/gitsync, namespace: never-started, severity: critical}
            exp_annotations: *down
          - exp_labels: {cluster: edge, job: gitsync, namespace: alive, severity: critical}
            exp_annotations: *down
      - {eval_time: 30m, alertname: GitsyncReplicaDown}

  - name: Prometheus has never seen gitsync
    alert_rule_test:
      - eval_time: 5m
        alertname: GitsyncDown
        exp_alerts:
          - {exp_labels: {severity: critical}, exp_annotations: *down}

  - name: one replica does not start, and another cannot read the cluster
    interval: 1m
    input_series:
      - {series: 'gitsync_build_info{job="gitsync",pod="old"}', values: 1x20}
      - {series: 'up{job="gitsync",pod="old"}', values: 1x20}
      - {series: 'up{job="gitsync",pod="new"}', values: 0x20}
      - {series: 'gitsync_cluster_unreadable_since_timestamp_seconds{job="gitsync",pod="old"}', values: 0x9 600x10}
    alert_rule_test:
      - {eval_time: 15m, alertname: GitsyncDown}
      - eval_time: 15m
        alertname: GitsyncReplicaDown
        exp_alerts:
          - exp_labels: {job: gitsync, severity: warning}
            exp_annotations: {summary: 1 of gitsync's Pods do not answer; their logs say why}
      - {eval_time: 9m, alertname: GitsyncClusterUnreadable}
      - eval_time: 15m
        alertname: GitsyncClusterUnreadable
        exp_alerts:
          - exp_labels: {job: gitsync, severity: warning}
            exp_annotations: {summary: 1 of gitsync's replicas cannot read the cluster}

  - name: a message is lost every 20 minutes, and another receiver fails only briefly
    interval: 1m
    input_series:
      - {series: 'gitsync_notification_failures_total{app="shop",type="slack"}', values: 0 1x19 2x19 3x19 4x19 5x99}
      - {series: 'gitsync_notification_failures_total{app="shop",type="github"}', values: 0 3 5 6x177}
    alert_rule_test:
      - {eval_time: 30m, alertname: GitsyncNotificationsFailing}
      - eval_time: 40m
        alertname: GitsyncNotificationsFailing
        exp_alerts: &slack
          - exp_labels: {type: slack, severity: warning}
            exp_annotations: {summary: Notifications of type slack are not delivered; the log says why}
      - {eval_time: 60m, alertname: GitsyncNotificationsFailing, exp_alerts: *slack}
      - {eval_time: 80m, alertname: GitsyncNotificationsFailing, exp_alerts: *slack}
      - {eval_time: 2h, alertname: GitsyncNotificationsFailing}

  - name: drift goes on at gitsync's slowest rate of repair
    interval: 5m
    input_series:
      - {series: 'gitsync_drift_repairs_total{app="shop"}', values: 0+1x24 24x12}
      - {series: 'gitsync_drift_repairs_total{app="cart"}', values: 0 1x18 2x18}
    alert_rule_test:
      - eval_time: 2h
        alertname: GitsyncRepeatedDrift
        exp_alerts:
          - exp_labels: {app: shop, severity: warning}
            exp_annotations: {summary: Something keeps changing the objects of shop}
      - {eval_time: 3h, alertname: GitsyncRepeatedDrift}

  - name: a retry or a restart does not start the wait again
    interval: 1m
    input_series:
      - {series: 'gitsync_app_health_state{app="shop",state="Degraded"}', values: 1 1 1 stale 1 1 1 stale 1 1 1}
      - {series: 'gitsync_app_health_state{app="cart",state="Degraded"}', values: 1 1 stale}
      - {series: 'gitsync_app_sync_state{app="shop",state="Failed"}', values: 1x5 stale 1x40}
      - {series: 'gitsync_app_sync_state{app="cart",state="Failed"}', values: 1x4 stale _x9 1x4 stale _x9 1x4}
      - {series: 'gitsync_app_sync_state{app="cart",state="Syncing"}', values: _x5 1x9 stale _x4 1x9 stale}
      - {series: 'gitsync_app_poll_failing{app="shop",pod="a"}', values: 1x7 stale}
      - {series: 'gitsync_app_poll_failing{app="shop",pod="b"}', values: _x9 1x10}
      - {series: 'gitsync_app_held{app="shop",pod="a"}', values: 1x30 stale}
      - {series: 'gitsync_app_held{app="shop",pod="b"}', values: _x35 1x25 0x20}
    alert_rule_test:
      - eval_time: 6m
        alertname: GitsyncAppDegraded
        exp_alerts:
          - exp_labels: {app: shop, severity: critical}
            exp_annotations: {summary: shop is Degraded; see gitsync status shop}
      - eval_time: 10m
        alertname: GitsyncSyncFailed
        exp_alerts:
          - exp_labels: {app: shop, severity: warning}
            exp_annotations: {summary: shop fails to sync; see gitsync status shop}
      - eval_time: 32m
        alertname: GitsyncAppBehindGit
        exp_alerts:
          - exp_labels: {app: cart, severity: warning}
            exp_annotations: {summary: cart has not matched Git for 30 minutes}
      - eval_time: 15m
        alertname: GitsyncGitUnreachable
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "Git cannot be polled for 1 of the apps, which get no new commits"}
      - eval_time: 60m
        alertname: GitsyncAppHeld
        exp_alerts:
          - exp_labels: {app: shop, severity: warning}
            exp_annotations: {summary: shop waits for gitsync approve shop}
      - {eval_time: 61m, alertname: GitsyncAppHeld}
