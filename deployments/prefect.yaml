# Deployments for a work pool whose workers have graphmill installed; see docs/operating.md.
# A section left out takes its defaults. Give paths as the workers see them, or as URLs.
name: graphmill
prefect-version: 3.9.8

# The flows come with the installed package, so there is no code to fetch.
pull:
  - prefect.deployments.steps.set_working_directory:
      directory: "{{ $GRAPHMILL_DATA }}"

definitions:
  pool: &pool
    name: graphmill
    job_variables:
      env:
        DO_NOT_TRACK: "1"
        PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY: "false"
  # A run waits for the one before it. As it starts, it skips scheduled runs that have piled up.
  one_at_a_time: &one_at_a_time
    limit: 1
    collision_strategy: ENQUEUE

deployments:
  - name: nightly
    entrypoint: graphmill.flows.pipeline.pipeline
    work_pool: *pool
    concurrency_limit: *one_at_a_time
    schedules:
      - cron: "30 5 * * *"
        timezone: UTC
        # The slug that `serve --cron` uses, so that this can take over a served deployment.
        slug: from-cron-option
    parameters:
      # Without `merge: false`, a field that is emptied in the UI's form gets its value back.
      load: {graph: graph, merge: false}
      store: store
      # Prefect puts an emptied Output back. For a run with none, type a space there.
      output: results
