# The interface of the released commit c441f3e. Everything in this file must keep working.
# Do not remove or change an item to make a test pass. A later version may have more than is listed.
#
# The tests in this folder compare the current version with this file. To check the file itself, run them
# against c441f3e, which must have exactly these items:
#
#   CHECK_FIRST_RELEASE=1 pytest tests/compatibility

# ---------------------------------------------------------------------------------------------------------
# Commands and flags (test_commands.py)

flagGroups:
  app: &app
    [--config, --app, --repo, --ref, --path, --name, --namespace, --interval, --var,
     --hash, --no-hash, --prune, --no-prune, --self-heal, --no-self-heal]
  cluster: &cluster [--kubeconfig, --context, --state-namespace, --scope]
  reading: &reading
    [--cache-dir, --max-file-bytes, --max-app-bytes, --max-objects, --max-nesting, --max-alias-expansion,
     --max-request-bytes]
  output: &output [--output, -o, --output=text, --output=json]
  help: &help [--help, -h]

globalFlags: [--version, --install-completion, --show-completion, --help, -h]

# FLAG=WORD is one of the values that the flag takes.
commands:
  run:
    [*app, *cluster, *reading, *help, --listen, --gc-grace, --lease-duration, --page-url, --allow-host,
     --log-format, --log-format=text, --log-format=json,
     --log-level, --log-level=debug, --log-level=info, --log-level=warning, --log-level=error]
  sync: [*app, *cluster, *reading, *output, *help, --wait, --timeout, --gc-grace, --lease-duration]
  diff: [*app, *cluster, *reading, *output, *help, --output=markdown, --base, --worktree]
  render: [*app, *cluster, *reading, *help, --worktree]
  status: [*cluster, *output, *help]
  history: [*cluster, *output, *help]
  trace: [*cluster, *output, *help, --namespace, -n]
  wait: [*cluster, *output, *help, --revision, --timeout]
  suspend: [*cluster, *output, *help, --all, --reason]
  resume: [*cluster, *output, *help, --all]
  approve: [*cluster, *output, *help, --id]
  rollback: [*cluster, *output, *help, --to]
  uninstall: [*cluster, *output, *help, --yes, --keep-objects, --timeout]
  demo: [*help, --listen]
  schema: [*help]

# ---------------------------------------------------------------------------------------------------------
# Environment variables (test_environment.py)

environment:
  # Help does not list them, so each comes with an example: given `value`, the command prints `shows`.
  # `shows` is the value itself unless it is given. REPO stands for a repository with one ConfigMap.
  flags:
    GITSYNC_CONFIG: {command: render, value: no-such-file.yaml}
    GITSYNC_APP: {command: render --repo REPO, value: no-such-app}
    GITSYNC_REPO: {command: render, value: /no-such-repository}
    GITSYNC_REF: {command: render --repo REPO, value: no-such-ref}
    GITSYNC_PATH: {command: render --repo REPO, value: no-such-path}
    GITSYNC_NAME: {command: render --repo REPO, value: chosen-name}
    GITSYNC_NAMESPACE: {command: render --repo REPO, value: chosen-namespace}
    GITSYNC_INTERVAL: {command: render --repo REPO, value: soon, shows: interval}
    GITSYNC_VAR: {command: render --repo REPO, value: COLOR=purple, shows: purple}
    GITSYNC_HASH: {command: render --repo REPO, value: perhaps, shows: --hash}
    GITSYNC_PRUNE: {command: render --repo REPO, value: perhaps, shows: --prune}
    GITSYNC_SELF_HEAL: {command: render --repo REPO, value: perhaps, shows: --self-heal}
    GITSYNC_KUBECONFIG: {command: status, value: no-such-kubeconfig}
    GITSYNC_CONTEXT: {command: status, value: no-such-context}
    GITSYNC_STATE_NAMESPACE: {command: status, value: chosen-namespace}
    GITSYNC_SCOPE: {command: status, value: NOT_A_NAME, shows: --scope}
    GITSYNC_CACHE_DIR: {command: render --repo REPO, value: /dev/null/cache}
    GITSYNC_MAX_FILE_BYTES: {command: render --repo REPO, value: plenty, shows: --max-file-bytes}
    GITSYNC_MAX_APP_BYTES: {command: render --repo REPO, value: plenty, shows: --max-app-bytes}
    GITSYNC_MAX_OBJECTS: {command: render --repo REPO, value: plenty, shows: --max-objects}
    GITSYNC_MAX_NESTING: {command: render --repo REPO, value: plenty, shows: --max-nesting}
    GITSYNC_MAX_ALIAS_EXPANSION: {command: render --repo REPO, value: plenty, shows: --max-alias-expansion}
    GITSYNC_MAX_REQUEST_BYTES: {command: render --repo REPO, value: plenty, shows: --max-request-bytes}
    GITSYNC_WORKTREE: {command: render --repo REPO, value: no-such-folder}
    GITSYNC_BASE: {command: diff --repo REPO, value: no-such-ref}
    GITSYNC_WAIT: {command: sync, value: perhaps, shows: --wait}
    GITSYNC_TIMEOUT: {command: uninstall shop, value: soon, shows: --timeout}
    GITSYNC_GC_GRACE: {command: sync --repo REPO --ref no-such-ref, value: soon, shows: --gc-grace}
    GITSYNC_LEASE_DURATION: {command: sync --repo REPO --ref no-such-ref, value: soon, shows: --lease-duration}
    GITSYNC_LOG_FORMAT: {command: run, value: morse, shows: --log-format}
    GITSYNC_LOG_LEVEL: {command: run, value: loud, shows: --log-level}
    GITSYNC_LISTEN: {command: run --repo REPO --gc-grace soon, value: nowhere, shows: --listen}
    GITSYNC_PAGE_URL: {command: run --repo REPO --gc-grace soon, value: nowhere, shows: --page-url}
    GITSYNC_REVISION: {command: wait shop --timeout 0, value: latest, shows: --revision}
    GITSYNC_TO: {command: rollback shop, value: latest, shows: --to}
    GITSYNC_KEEP_OBJECTS: {command: uninstall shop, value: perhaps, shows: --keep-objects}
  # These need a held prune, a daemon or a Git server, so they have tests of their own.
  others:
    - GITSYNC_REASON
    - GITSYNC_ID
    - GITSYNC_ALLOW_HOST
    - GITSYNC_API_TOKEN
    - GITSYNC_API_TOKEN_FILE
    - GITSYNC_WEBHOOK_SECRET
    - GITSYNC_WEBHOOK_SECRET_FILE
    - GITSYNC_GIT_TOKEN
    - GITSYNC_GIT_TOKEN_FILE

# Filled into manifests, as ${NAME}, in an app that has `vars`.
builtInVariables: [GITSYNC_COMMIT]

# ---------------------------------------------------------------------------------------------------------
# The config file (test_config_keys.py). KEY=WORD is one of the values that the key takes.

config:
  apps: &appKeys
    - repo
    - ref
    - path
    - name
    - namespace
    - interval
    - hash
    - prune
    - selfHeal
    - include
    - exclude
    - labels
    - vars
    - dependsOn
    - healthTimeout
    - serviceAccount
    - sync=auto
    - sync=manual
    - rollback=auto
    - rollback=manual
    - auth: [tokenFile, username, passwordFile, sshKeyFile, knownHostsFile, caFile]
    - verify: [sshSignersFile, gpgKeysFile]
    - kustomize: [namespace, patches, components, images, allowRemote]
    - helm: [chart, version, releaseName, valuesFiles, values]
    - varsFrom: [secret, configMap]
    - ignoreFields: [kind, name, fields]
    - healthChecks: [group, kind, healthy, degraded]
    - notify:
        [type=slack, type=webhook, type=github, urlFile, tokenFile, apiUrl, caFile, environment,
         events=failed, events=degraded, events=held, events=rolledBack, events=recovered, events=deployed]
  defaults: *appKeys
  appsFrom: [repo, ref, path]

# ---------------------------------------------------------------------------------------------------------
# Annotations and labels that gitsync reads, by what they do (test_annotations.py).
# Each is KEY=VALUE. It is an annotation unless it starts with "label".

read:
  notHashed:
    - gitsync.io/hash=false
  notPruned:
    - gitsync.io/prune=false
    - argocd.argoproj.io/sync-options=Prune=false
    - argocd.argoproj.io/sync-options=Delete=false
    - kustomize.toolkit.fluxcd.io/prune=disabled
    - label kustomize.toolkit.fluxcd.io/prune=disabled
    - helm.sh/resource-policy=keep
    - resources.gardener.cloud/keep-object=true
  pruneNeedsApproval:
    - argocd.argoproj.io/sync-options=Prune=confirm
    - argocd.argoproj.io/sync-options=Delete=confirm
  createOnly:
    - gitsync.io/mode=create-only
    - kustomize.toolkit.fluxcd.io/ssa=IfNotPresent
    - label kustomize.toolkit.fluxcd.io/ssa=IfNotPresent
    - resources.gardener.cloud/ignore=true
  ignored:
    - gitsync.io/mode=ignore
    - kustomize.toolkit.fluxcd.io/ssa=Ignore
    - label kustomize.toolkit.fluxcd.io/ssa=Ignore
    - kustomize.toolkit.fluxcd.io/reconcile=disabled
    - label kustomize.toolkit.fluxcd.io/reconcile=disabled
    - resources.gardener.cloud/mode=Ignore
  pausedOnLiveObject:
    - gitsync.io/paused=true
    - kustomize.toolkit.fluxcd.io/reconcile=disabled
    - label kustomize.toolkit.fluxcd.io/reconcile=disabled
  replaced:
    - gitsync.io/replace=true
    - argocd.argoproj.io/sync-options=Force=true
    - kustomize.toolkit.fluxcd.io/force=enabled
    - label kustomize.toolkit.fluxcd.io/force=enabled
    - resources.gardener.cloud/delete-on-invalid-update=true
  neverReplaced:
    - gitsync.io/replace=false
  keepsLiveReplicas:
    - gitsync.io/ignore-fields=spec.replicas
    - resources.gardener.cloud/preserve-replicas=true
  keepsLiveResources:
    - gitsync.io/ignore-fields=spec.template.spec.containers[name=app].resources
    - gitsync.io/ignore-fields=spec.template.spec.containers[*].resources
    - gitsync.io/ignore-fields=spec.template.spec.containers[0].resources
    - resources.gardener.cloud/preserve-resources=true
  noHealthCheck:
    - gitsync.io/health=skip
    - resources.gardener.cloud/skip-health-check=true
  waitsInQueue:
    - label kueue.x-k8s.io/queue-name=batch
  notSubstituted:
    - gitsync.io/substitute=false
    - label gitsync.io/substitute=false
    - kustomize.toolkit.fluxcd.io/substitute=disabled
    - label kustomize.toolkit.fluxcd.io/substitute=disabled
  droppedByKustomizeSection:
    - config.kubernetes.io/local-config=true
  laterWave:
    - gitsync.io/wave=1
    - argocd.argoproj.io/sync-wave=1
    - helm.sh/hook-weight=1
  # When a hook runs in an app's first release, and in its second.
  hooks:
    gitsync.io/hook=pre: [before, before]
    gitsync.io/hook=post: [after, after]
    argocd.argoproj.io/hook=PreSync: [before, before]
    argocd.argoproj.io/hook=Sync: [between, between]  # after its own wave and before the next
    argocd.argoproj.io/hook=PostSync: [after, after]
    argocd.argoproj.io/hook=Skip: [never, never]
    argocd.argoproj.io/hook=PostDelete: [never, never]
    helm.sh/hook=pre-install: [before, never]
    helm.sh/hook=pre-upgrade: [never, before]
    helm.sh/hook=post-install: [after, never]
    helm.sh/hook=post-upgrade: [never, after]
    helm.sh/hook=test: [never, never]
    helm.sh/hook=pre-delete: [never, never]
    helm.sh/hook=pre-rollback: [never, never]
  notAHook:
    - helm.sh/hook=crd-install
  hookRunsAfterFailure:
    - gitsync.io/hook=fail
    - argocd.argoproj.io/hook=SyncFail
  hookDeletedBeforeNextRun:
    - gitsync.io/hook-delete=before,failed
    - argocd.argoproj.io/hook-delete-policy=BeforeHookCreation,HookFailed
    - helm.sh/hook-delete-policy=before-hook-creation,hook-failed
  hookDeletedAfterSuccess:
    - gitsync.io/hook-delete=succeeded
    - argocd.argoproj.io/hook-delete-policy=HookSucceeded
    - helm.sh/hook-delete-policy=hook-succeeded
  hookDeletedAfterFailure:
    - gitsync.io/hook-delete=failed
    - argocd.argoproj.io/hook-delete-policy=HookFailed
    - helm.sh/hook-delete-policy=hook-failed
  # `gitsync trace` names the other tool's release by these. It reads managed-by only where
  # there is no Helm release, so that is tried on an object of its own.
  namedByTrace:
    - - argocd.argoproj.io/tracking-id=argo-app
      - label kustomize.toolkit.fluxcd.io/name=flux-kustomization
      - label kustomize.toolkit.fluxcd.io/namespace=flux-namespace
      - label helm.toolkit.fluxcd.io/name=flux-release
      - label helm.toolkit.fluxcd.io/namespace=flux-release-namespace
      - meta.helm.sh/release-name=helm-release
      - meta.helm.sh/release-namespace=helm-namespace
    - - label app.kubernetes.io/managed-by=some-operator

# Annotations and labels that gitsync writes, by the object that gets them (test_daemon_output.py).
written:
  object: [label gitsync.io/app, gitsync.io/owner, gitsync.io/origin]
  hashedCopy: [label gitsync.io/app, gitsync.io/owner, gitsync.io/origin, gitsync.io/copy-of]
  hook: [label gitsync.io/app, gitsync.io/owner, gitsync.io/origin, gitsync.io/hook-run]
  record: [label gitsync.io/record, label gitsync.io/record-part]
  event: [label gitsync.io/record]
  lease: [label gitsync.io/holder, gitsync.io/apps]

# On the Lease of a replica that has passed a webhook on to the others (test_rolling_upgrade.py).
writtenForOtherReplicas: [gitsync.io/calls]

# ---------------------------------------------------------------------------------------------------------
# HTTP and JSON (test_daemon_output.py). A word with a capital letter is one of the `types` below.

routes:
  GET /: {}
  GET /healthz: {}
  GET /readyz: {}
  GET /metrics: {}
  GET /openapi.json: {}
  GET /session: {reply: Session}
  POST /login: {body: [token]}
  POST /logout: {}
  POST /webhook: {reply: Polled}
  GET /api/v1/events: {}
  GET /api/v1/apps: {reply: AppList}
  GET /api/v1/apps/{name}: {reply: AppReply}
  GET /api/v1/apps/{name}/history: {reply: History}
  GET /api/v1/apps/{name}/diff: {query: [base, target], reply: Diff}
  POST /api/v1/apps/{name}/sync: {reply: Message}
  POST /api/v1/apps/{name}/suspend: {body: [reason], reply: Message}
  POST /api/v1/apps/{name}/resume: {reply: Message}
  POST /api/v1/apps/{name}/approve: {body: [id], reply: Message}
  POST /api/v1/apps/{name}/rollback: {body: [to], reply: Message}

errorReply: Refusal

serverSentEvents: {apps: AppList, app: AppSummary, ping: Empty}

# With `-o json`.
commandOutput:
  status: AppList
  status APP: AppReply
  history: History
  wait: AppSummary
  trace: Trace
  sync: SyncResult
  diff: DiffList
  suspend: Done
  resume: Done
  rollback: Done
  approve: Approved
  uninstall: Uninstalled

notifications: {webhook: WebhookMessage, slack: SlackMessage, github: CommitState}

# Every line of the JSON log is a LogLine. Those about a write or an app's state have more fields.
logLines: {any: LogLine, write: WriteLogLine, state: StateLogLine}

# `Type[]` is a list, and `Type{}` is an object with any keys. `Type?` may be null. Every field is present.
types:
  AppSummary: &appSummary
    name: string
    repo: string
    ref: string?
    path: string
    namespace: string
    sync: AppSync
    health: Health
    message: string?
    healthMessage: string?
    suspended: boolean
    pinned: string?
    target: string?
    revision: string?
    targetCommit: Commit?
    revisionCommit: Commit?
    polledAt: string?
    recordedAt: string?
    objectCount: integer
    errors: Error[]
    held: Hold?
    replica: string?
  AppStatus: &appStatus
    <<: *appSummary
    objects: Object[]
    kept: Kept[]
    oldCopies: OldCopy[]
    skipped: Skipped[]
  AppReply:
    <<: *appStatus
    configErrors: Error[]
  AppList:
    apps: AppSummary[]
    errors: Error[]
  Commit: {sha: string, author: string, subject: string, time: string}
  Error:
    file: string?
    line: integer?
    object: string?
    message: string
    fix: string?
  Hold:
    id: string
    reason: string
    objects: string[]
    command: string
  Object:
    group: string
    kind: string
    namespace: string
    name: string
    file: string?
    line: integer?
    sync: ObjectSync
    health: Health?
    message: string?
    running: integer{}?
    uses: string[]?
    pods: Pod[]?
    hashedName: string?
    notHashed: string?
    randomFields: string[]?
    managers: string[]?
    deletingSince: string?
  Pod:
    name: string
    health: Health
    message: string?
    images: string[]
    uses: string[]
  Kept: {object: string, reason: string}
  OldCopy:
    object: string
    copyOf: string?
    keptBy: string[]
    unusedSince: string?
    message: string
  Skipped: {file: string, reason: string}
  History:
    history: Release[]
    rollbackTo: string?
  Release:
    commit: string
    output: string
    author: string
    subject: string
    startedAt: string
    finishedAt: string?
    healthyAt: string?
    outcome: Outcome
    message: string?
    rollback: boolean
    changes: string[]
    changeCount: integer
  DiffList:
    apps: Diff[]
  Diff:
    app: string
    base: string?
    target: string?
    matching: integer
    counts: integer{}
    objects: ObjectDiff[]
    omitted: integer
    restarts: string[]
    replaced: string[]
    pruned: string[]
    held: string[]
    gone: boolean
    notes: string[]
    errors: Error[]
  ObjectDiff:
    group: string
    kind: string
    namespace: string
    name: string
    file: string?
    line: integer?
    action: Action
    restarts: boolean
    reason: string?
    fields: FieldDiff[]
    before: string?
    after: string?
    truncated: boolean
  FieldDiff:
    path: string
    before: string?
    after: string?
  Trace:
    object: string
    managed: boolean
    owners: string[]
    copyOf: string?
    app: string?
    stateNamespace: string?
    repo: string?
    ref: string?
    file: string?
    line: integer?
    revision: string?
    revisionCommit: Commit?
    managedBy: string[]
    fieldManagers: string[]
    notes: string[]
  SyncResult:
    apps: AppStatus[]
    errors: Error[]
  Done: &done
    apps: string[]
    message: string
  Approved:
    <<: *done
    held: ApprovedHold
  ApprovedHold:
    id: string
    reason: string
    objects: string[]
  Uninstalled:
    <<: *done
    changes: string[]
  Session:
    loginRequired: boolean
    loggedIn: boolean
    canControl: boolean
    canDiff: boolean
    version: string
    stateNamespace: string?
  Message: {message: string}
  Polled: {polled: integer}
  Refusal: {detail: string}
  Empty: {}
  WebhookMessage:
    id: string
    time: string
    event: string
    app: string
    environment: string?
    title: string
    cause: string?
    commit: WebhookCommit?
    repo: string
    sync: AppSync
    health: Health
    target: string?
    revision: string?
    pinned: string?
    errors: Error[]
    url: string?
  WebhookCommit:
    sha: string
    subject: string?
    author: string?
  SlackMessage:
    text: string
    mrkdwn: boolean
    unfurl_links: boolean
    unfurl_media: boolean
    blocks: SlackBlock[]
  SlackBlock: {type: string, text: object}
  CommitState: {state: string, context: string, description: string, target_url: string}
  LogLine: &logLine {time: string, level: string, message: string}
  WriteLogLine: {<<: *logLine, app: string, action: string, object: string}
  StateLogLine: {<<: *logLine, app: string, sync: AppSync, health: Health, commit: string}

# Types that are one of a few words.
words:
  AppSync: [Syncing, Synced, OutOfSync, Failed, Held, Suspended, RolledBack, Orphaned]
  Outcome: [Syncing, Synced, OutOfSync, Failed, Held, Suspended, RolledBack, Orphaned, Superseded]
  ObjectSync: [Synced, OutOfSync, Failed, Paused, Ignored, Unknown, Held, Deleting, Kept]
  Health: [Healthy, Progressing, Unknown, Degraded]
  Action: [create, change, adopt, replace, prune, held, keep, hook]

# ---------------------------------------------------------------------------------------------------------
# Metrics, each with its type and then its labels (test_daemon_output.py)

metrics:
  gitsync_app_sync_state: [gauge, app, state]
  gitsync_app_health_state: [gauge, app, state]
  gitsync_app_suspended: [gauge, app]
  gitsync_app_held: [gauge, app]
  gitsync_app_unattended: [gauge, app]
  gitsync_app_errors: [gauge, app]
  gitsync_app_objects: [gauge, app]
  gitsync_app_poll_failing: [gauge, app]
  gitsync_app_last_successful_poll_timestamp_seconds: [gauge, app]
  gitsync_syncs_total: [counter, app, result]
  gitsync_sync_duration_seconds: [histogram, le]
  gitsync_app_sync_duration_seconds: [summary, app]
  gitsync_commit_to_applied_seconds: [histogram, le]
  gitsync_app_commit_to_applied_seconds: [summary, app]
  gitsync_drift_repairs_total: [counter, app]
  gitsync_collected_copies_total: [counter, app]
  gitsync_object_writes_total: [counter, app, action]
  gitsync_notification_failures_total: [counter, app, type]
  gitsync_api_requests_total: [counter, method, code]
  gitsync_config_errors: [gauge]
  gitsync_build_info: [gauge, version, python]

# Only where there is /proc.
processMetrics:
  process_cpu_seconds_total: [counter]
  process_resident_memory_bytes: [gauge]
  process_virtual_memory_bytes: [gauge]
  process_start_time_seconds: [gauge]
  process_open_fds: [gauge]
  process_max_fds: [gauge]

# ---------------------------------------------------------------------------------------------------------
# What the docs offer of gitsync.sandbox (test_sandbox_names.py). A list is a function's parameters, and
# null is an attribute.

sandbox:
  modules:
    gitsync.sandbox.control_plane:
      ControlPlane: [folder, controllers, node, audit]
    gitsync.sandbox.programs:
      ensure_programs: []
      ensure_render_tools: []
      ensure_cached: [package_of_program]
  controlPlane:
    __enter__: []
    start: []
    stop: []
    url: null
    ca_file: null
    kubeconfig: null
    kubeconfig_for: [user, token, server]
    client_certificate: [user, lifetime_seconds]
    kubectl: [args, stdin, check]
    api.request: [method, path, body, content_type]
    stop_api_server: []
    start_api_server: []
    audit.mark: []
    audit.since: [mark, user]
  auditEntry: [verb, group, resource, subresource, namespace, name, uri, code, dry_run, is_write]
  users: [admin, gitsync, limited]
  node: {name: simulated-node, label: sandbox.gitsync.io/simulated}
  holdTermination: sandbox.gitsync.io/hold-termination
