"""Runs Python and then a query on a local Spark that listens only on loopback, and prints the rows.

Usage: spark_query.py CODE QUERY...
"""

import json
import os
import sys

from pyspark.sql import SparkSession

os.environ["SPARK_LOCAL_IP"] = os.environ["SPARK_LOCAL_HOSTNAME"] = "127.0.0.1"
spark = (
    SparkSession.builder.master("local[1]")
    .config("spark.driver.host", "127.0.0.1")
    .config("spark.driver.bindAddress", "127.0.0.1")
    .config("spark.ui.enabled", "false")
    .config("spark.local.dir", os.getcwd())
    .config("spark.sql.shuffle.partitions", "2")
    .getOrCreate()
)
exec(sys.argv[1], {"spark": spark})
print(json.dumps([spark.sql(query).collect() for query in sys.argv[2:]]))
spark.stop()
