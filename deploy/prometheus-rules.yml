# List this file under `rule_files` in prometheus.yml. A model's status names the class or field
# of each alert, and says what to do. Replicas judge their own traffic, so the rules take the most.
groups:
  - name: everlearn
    rules:
      - alert: EverlearnModelFault
        expr: max by (model) (everlearn_alerts{kind="fault"}) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Model {{ $labels.model }} has a fault. Its status says how to mend it."
      - alert: EverlearnRowsSetAside
        expr: max by (model) (everlearn_alerts{kind="set-aside"}) > 0
        labels: {severity: warning}
        annotations:
          summary: "Model {{ $labels.model }} could not learn some rows. GET /set-aside has them."
      - alert: EverlearnLabelsContradict
        expr: max by (model) (everlearn_alerts{kind="contradiction"}) > 0
        labels: {severity: warning}
        annotations:
          summary: "New labels contradict model {{ $labels.model }}. Check GET /uploads."
      - alert: EverlearnModelWorse
        expr: max by (model, kind) (everlearn_alerts{kind=~"class|quality"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Model {{ $labels.model }} has a {{ $labels.kind }} alert. See its status."
      - alert: EverlearnInputsChanged
        expr: max by (model, kind) (everlearn_alerts{kind=~"fields|inputs"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.kind }} sent to model {{ $labels.model }} have changed."
      - alert: EverlearnFallingBehind
        expr: max by (model) (min_over_time(everlearn_backlog_rows[15m])) > 50000
        labels: {severity: warning}
        annotations:
          summary: "Model {{ $labels.model }} is sent rows faster than it learns them."
