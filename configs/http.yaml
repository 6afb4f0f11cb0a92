# yaml-language-server: $schema=lifeboat.schema.json
# A webhook that stores what it is sent, and a pipeline that sends to it.
#
#   export WEBHOOK_TOKEN=a-long-secret
#   lifeboat run configs/http.yaml receive &
#   lifeboat run --once configs/http.yaml send
#   curl -H "Authorization: Bearer $WEBHOOK_TOKEN" -d '{"hello":"world"}' http://127.0.0.1:8080/orders

state_dir: data/http/state
http: {listen: "off"} # no console

pipelines:
  receive:
    source:
      type: http
      listen: ${WEBHOOK_ADDRESS:-127.0.0.1:8080}
      path: /orders
      token: ${WEBHOOK_TOKEN}
    sink: {type: file, path: data/http/received.jsonl}

  send:
    source: {type: generate, count: 1000}
    sink:
      type: http
      url: http://${WEBHOOK_ADDRESS:-127.0.0.1:8080}/orders
      token: ${WEBHOOK_TOKEN}
    dead_letter: {type: file, path: data/http/rejected.jsonl}
