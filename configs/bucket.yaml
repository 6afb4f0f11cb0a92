# Writes orders as JSON Lines objects, then reads those objects and writes them again as Parquet.
#
#   lifeboat run --once configs/bucket.yaml
#   duckdb -c "SELECT status, sum(total) FROM 'configs/data/lake/orders/*/*.parquet' GROUP BY 1"
#
# Both urls are folders here. A bucket is written as "s3://lake/raw?region=eu-west-1".

pipelines:
  raw:
    source: {type: generate, topic: orders, count: 10000}
    sink: {type: bucket, url: data/raw, compression: zstd}

  lake:
    after: [raw]
    source: {type: bucket, url: data/raw, topic: orders, match: ["*.jsonl.zst"]}
    sink:
      type: bucket
      url: data/lake
      format: parquet
      path: "{topic}/date={date}"
      types: {total: "decimal(10,2)"}
