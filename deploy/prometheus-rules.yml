# List this file under `rule_files` in prometheus.yml, and name the scrape job `everlearn`.
# A model's status names the class or field of each alert, and says what to do.
# Each replica judges only its own traffic, so the rules take the maximum over the replicas.
groups:
  - name: everlearn
    rules:
      - alert: EverlearnDown  # while it is, none of the rules below can fire
        expr: up{job="everlearn"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Everlearn at {{ $labels.instance }} does not answer, or refuses the key."
      - alert: EverlearnModelFault
        expr: max by (model) (everlearn_model_fault) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Model {{ $labels.model }} has a fault. Its status says how to mend it."
      - alert: EverlearnRowsSetAside
        expr: max by (model) (everlearn_alerts{kind="set-aside"}) > 0
        labels: {severity: warning}
        annotations:
          summary: "Model {{ $labels.model }} could not learn some rows. Its status says why."
      - alert: EverlearnLabelsContradict
        expr: max by (model) (everlearn_alerts{kind="contradiction"}) > 0
        labels: {severity: warning}
        annotations:
          summary: "New labels contradict model {{ $labels.model }}. Check its uploads."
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
        expr: max by (model) (everlearn_backlog_rows) > 50000
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Model {{ $labels.model }} is sent rows faster than it learns them."
