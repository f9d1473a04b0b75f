"""python -m benchmarks.speed [SECTION ...] prints the speed tables of the docs. It needs Linux."""

import sys

from threadpoolctl import threadpool_limits

from benchmarks.speed import footprint, latency, peers, throughput
from benchmarks.speed.measure import print_table

SECTIONS = {
    "peers": peers.against_peers,
    "interfaces": throughput.by_interface,
    "features": throughput.by_feature,
    "connections": throughput.by_connections,
    "cores": throughput.by_models,
    "batch": peers.against_forward_pass,
    "peak": peers.against_matrix_peak,
    "latency": latency.while_busy,
    "memory": footprint.by_memory_size,
    "writes": footprint.what_is_written,
    "idle": footprint.when_idle,
}

threadpool_limits(1)
for name in sys.argv[1:] or SECTIONS:
    if name not in SECTIONS:
        sys.exit(f"The sections are: {', '.join(SECTIONS)}")
    print(f"\n{name}\n")
    print_table(SECTIONS[name]())
