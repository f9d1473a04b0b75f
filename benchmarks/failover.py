"""python -m benchmarks.failover URL: how long learning pauses when the owning replica is lost."""

import signal
import sys
from collections.abc import Iterator

from benchmarks.server import Server
from benchmarks.speed.measure import Row, bodies, print_table, rate, seconds, stream

TRIALS = 3


def pauses(database: str) -> Iterator[Row]:
    lessons = bodies(*stream("narrow", 20_000), 1000)
    for name, blow in (("killed", signal.SIGKILL), ("frozen", signal.SIGSTOP)):
        times, learning = [], []
        for _ in range(TRIALS):
            with Server(database) as owner:
                model = owner.model()
                learning.append(seconds(owner.connect().teach, model, lessons))
                with Server(database) as other:
                    owner.connect().teach(model, lessons[:5], "stored")
                    owner.process.send_signal(blow)
                    times.append(seconds((http := other.connect()).teach, model, lessons[:1]))
                    position = http.status(model)["position"]
                    if position != {"stored": 26_000, "learned": 26_000}:
                        sys.exit(f"rows were lost or doubled: {position}")
                    http.call("DELETE", model)
        yield {
            "the owner is": name,
            "until new rows are learned, s": f"{min(times):.1f} to {max(times):.1f}",
            "narrow rows a second before": rate(20_000 * TRIALS, sum(learning)),
        }


if __name__ == "__main__":
    print_table(pauses(sys.argv[1]))
