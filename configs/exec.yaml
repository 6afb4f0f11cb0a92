# yaml-language-server: $schema=lifeboat.schema.json
# A source and a sink written in Python: sensor readings go into SQLite, and impossible ones are rejected.
#
#   lifeboat run --once configs/exec.yaml

state_dir: data/exec/state

pipelines:
  readings:
    source:
      type: exec
      command: [python3, ../examples/exec/readings.py, "1000"]
      topic: readings
    sink:
      type: exec
      command: [python3, ../examples/exec/to_sqlite.py, data/exec/readings.db]
    dead_letter: {type: file, path: data/exec/rejected.jsonl}
