# Three nodes of the bundled broker on one machine.
#
# All in one process:        lifeboat run configs/cluster.yaml
# Or each in its own:        lifeboat broker --config configs/cluster.yaml --as node1
#
# Clients connect to 127.0.0.1:9091,127.0.0.1:9092,127.0.0.1:9093. On separate machines, put their
# addresses in peers and listen, give every node the same secret, and add users.
x-peers: &peers
  1: 127.0.0.1:9191
  2: 127.0.0.1:9192
  3: 127.0.0.1:9193

clusters:
  node1:
    embedded: {node: 1, peers: *peers, listen: 127.0.0.1:9091, data: ./data/node1}
  node2:
    embedded: {node: 2, peers: *peers, listen: 127.0.0.1:9092, data: ./data/node2}
  node3:
    embedded: {node: 3, peers: *peers, listen: 127.0.0.1:9093, data: ./data/node3}
