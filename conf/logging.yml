# Kedro's own messages are off: plancast prints its progress and explains its errors itself.
# Set `kedro` to INFO to see each node and dataset.
version: 1
disable_existing_loggers: false

handlers:
  console:
    class: logging.StreamHandler

loggers:
  kedro:
    level: CRITICAL
  kedro_viz:
    level: ERROR
  urllib3:
    level: ERROR
  plancast:
    level: WARNING

root:
  level: WARNING
  handlers: [console]
