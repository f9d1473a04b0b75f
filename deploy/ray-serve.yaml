# serve deploy deploy/ray-serve.yaml
# Start every Ray node with EVERLEARN_DATABASE set, so that no password is in this file.
proxy_location: EveryNode
http_options:
  host: 0.0.0.0
  port: 8000
applications:
  - name: everlearn
    import_path: everlearn.api.ray_serve:deployment
    deployments:
      - name: Everlearn
        num_replicas: 2
        max_replicas_per_node: 1
        max_ongoing_requests: 256  # Ray's default of 5 would be used up by requests that wait
        health_check_period_s: 2  # no longer: a replica that goes unchecked ends its waits
        health_check_timeout_s: 10
        graceful_shutdown_timeout_s: 40  # time to end waits, and for the last checkpoint
        ray_actor_options:
          num_cpus: 1
        logging_config:
          enable_access_log: false  # paths hold users' ids
