# One BuildGrid server: scheduler, action cache and file store. docs/farm.md explains it.
server:
  - !channel
    address: !expand-vars $FARM_ADDRESS
    insecure-mode: true

# A first build uploads thousands of files at once. By default gRPC cancels some once 1,000 wait, or
# after 30 seconds, and Bazel does not try a cancelled upload again.
grpc-server-options:
  grpc.server.max_pending_requests: 100000
  grpc.server.max_pending_requests_hard_limit: 100000
  grpc.server_max_unrequested_time_in_server: 600

authorization:
  method: none

connections:
  - !sql-connection &database
    connection-string: !expand-vars $FARM_DATABASE
    pool-size: 20
    lock-timeout: 60
    connection-timeout: 60

storages:
  - !disk-storage &files
    path: !expand-path $FARM_FILES

caches:
  - !lru-action-cache &results
    storage: *files
    max-cached-refs: 1000000
    cache-failed-actions: false

schedulers:
  - !sql-scheduler &scheduler
    sql: *database
    storage: *files
    action-cache: *results
    # The actions of a worker that is silent for this many seconds go to another.
    bot-session-keepalive-timeout: 15
    session-expiry-timer-interval: 1
    poll-interval: 0.2
    bot-poll-interval: 0.2
    assigners:
      - !priority-age-assigner
        interval: 0.2
        failure-backoff: 0.2
        jitter-factor: 0.1
    property-set: !dynamic-property-set
      match-property-keys: [memory]

instances:
  - name: ""
    services:
      - !action-cache {cache: *results}
      - !execution {scheduler: *scheduler}
      - !cas {storage: *files}
      - !bytestream {storage: *files}

# Each action in flight holds one thread, so this must exceed all clients' --jobs.
thread-pool-size: 2000
