# Each alert has an entry in docs/runbook.md, and a case in alerts.test.yml.
groups:
  - name: moorage
    rules:
      - alert: MoorageIsDown
        expr: absent(up{job="moorage"} == 1)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No node answers.
          runbook_url: docs/runbook.md#moorageisdown

      - alert: NodeIsDown
        expr: up{job="moorage"} == 0 and on (job) up{job="moorage"} == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: The node {{ $labels.instance }} does not answer.
          runbook_url: docs/runbook.md#nodeisdown

      - alert: StoreIsUnreachable
        expr: sum by (instance) (moorage_store_unreachable) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The node {{ $labels.instance }} is cut off from the store.
          runbook_url: docs/runbook.md#storeisunreachable

      - alert: ServerCannotServe
        expr: sum by (server) (moorage_server_failed) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The server {{ $labels.server }} cannot serve.
          runbook_url: docs/runbook.md#servercannotserve

      - alert: ServerKeepsCrashing
        expr: sum by (server) (increase(moorage_instance_crashes_total[10m])) >= 3
        labels: {severity: warning}
        annotations:
          summary: Instances of {{ $labels.server }} keep dying.
          runbook_url: docs/runbook.md#serverkeepscrashing

      # 105xx are Moorage's own codes for a call that it could not complete. A client's mistakes are left out.
      - alert: CallsAreFailing
        expr: |
          sum by (server) (rate(mcp_server_operation_duration_seconds_count{error_type=~"105..|-32603"}[5m]))
            / sum by (server) (rate(mcp_server_operation_duration_seconds_count[5m])) > 0.05
        for: 6m # Longer than the window, so that one failure on a quiet server does not fire it.
        labels: {severity: critical}
        annotations:
          summary: Over 5% of the calls to {{ $labels.server }} fail.
          runbook_url: docs/runbook.md#callsarefailing

      - alert: ToolKeepsFailing
        expr: |
          sum by (server, gen_ai_tool_name) (
            increase(mcp_server_operation_duration_seconds_count{error_type="tool_error", gen_ai_tool_name!="other"}[10m])
          ) >= 10
            > 0.5 * sum by (server, gen_ai_tool_name) (increase(mcp_server_operation_duration_seconds_count[10m]))
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Most calls of {{ $labels.gen_ai_tool_name }} on {{ $labels.server }} return an error.
          runbook_url: docs/runbook.md#toolkeepsfailing

      - alert: ConnectingIsSlow
        expr: histogram_quantile(0.95, sum by (server, le) (rate(moorage_connect_duration_seconds_bucket[5m]))) > 5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Clients wait over 5 s to connect to {{ $labels.server }}.
          runbook_url: docs/runbook.md#connectingisslow

      # No one threshold suits every tool, so each is compared with its own past.
      - alert: ToolHasSlowed
        expr: |
          histogram_quantile(0.95, sum by (server, gen_ai_tool_name, le) (
            rate(mcp_server_operation_duration_seconds_bucket{mcp_method_name="tools/call"}[5m])
          )) > 1
            > 3 * histogram_quantile(0.95, sum by (server, gen_ai_tool_name, le) (
              rate(mcp_server_operation_duration_seconds_bucket{mcp_method_name="tools/call"}[1h] offset 1h)
            ))
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The tool {{ $labels.gen_ai_tool_name }} on {{ $labels.server }} takes three times as long as it did.
          runbook_url: docs/runbook.md#toolhasslowed

      # The share of time, not a quantile: a loop that is blocked takes few samples.
      - alert: WorkersAreStalling
        expr: |
          sum by (instance) (rate(moorage_event_loop_lag_seconds_sum[5m])) / sum by (instance) (moorage_workers) > 0.2
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The workers of {{ $labels.instance }} keep every call waiting.
          runbook_url: docs/runbook.md#workersarestalling

      - alert: RequestsMeetALimit
        expr: sum by (limit) (rate(moorage_refusals_total{limit=~"MOORAGE_MAX_.*|.*_SECONDS"}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Requests keep meeting {{ $labels.limit }}.
          runbook_url: docs/runbook.md#requestsmeetalimit
