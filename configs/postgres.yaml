# Keeps a copy of a table in another database, without its customers' addresses.
#
#   export SHOP_URL=postgres://user:password@localhost/shop         # needs wal_level = logical
#   export REPORTS_URL=postgres://user:password@localhost/reports
#   for url in $SHOP_URL $REPORTS_URL; do
#     psql $url -c 'CREATE TABLE orders (id bigint PRIMARY KEY, email text, total numeric)'
#   done
#   lifeboat run configs/postgres.yaml
#
# The slot keeps the server's log until it is read. When you are done:
#
#   psql $SHOP_URL -c "SELECT pg_drop_replication_slot('lifeboat_reports')" -c 'DROP PUBLICATION lifeboat_reports'

pipelines:
  reports:
    source: {type: postgres, url: "${SHOP_URL:-postgres://localhost/shop}", tables: [orders]}
    processors:
      - {type: drop, fields: [email]}
    sink: {type: postgres, url: "${REPORTS_URL:-postgres://localhost/reports}"}
