"""What size and idleness cost."""

import time
from collections.abc import Iterator

from benchmarks.server import Server
from benchmarks.speed.measure import Row, bodies, rate, seconds, stream

CAPACITIES = (1000, 10_000, 1_000_000)


def by_memory_size() -> Iterator[Row]:
    """Narrow rows into a full memory. The checkpoint timed is the one after 1,000 more rows."""
    for capacity in CAPACITIES:
        with Server() as server:
            http = server.connect()
            model = server.model(memory={"capacity": capacity}, rehearsal={"idle": False})
            for seed in range(1 + capacity // 100_000):
                http.teach(model, bodies(*stream("narrow", 100_000, seed), 5000), "settled")
            learning = seconds(http.teach, model, bodies(*stream("narrow", 50_000, 99), 1000))
            checkpoints = []
            for body in bodies(*stream("narrow", 6000, 100), 1000):
                http.teach(model, [body])
                checkpoints.append(seconds(http.status, model, "settled"))
            row = {
                "capacity": f"{capacity:,}",
                "rows learned a second": rate(50_000, learning),
                "checkpoint, ms": f"{1000 * sorted(checkpoints)[2]:.0f}",
                "numbers held, MB": f"{capacity * 20 * 4 / 1e6:.1f}",
                "resident, MB": f"{server.resident_megabytes():.0f}",
                "disk, MB": f"{server.disk_megabytes():.0f}",
            }
            server.process.terminate()
            server.process.wait()
            server.start()
            loading = seconds(server.connect().teach, model, [body])
            yield row | {
                "restart to learned, s": f"{loading:.2f}",
                "resident then, MB": f"{server.resident_megabytes():.0f}",
            }


def when_idle() -> Iterator[Row]:
    lesson, question = bodies(*stream("narrow", 50), 50), bodies(stream("narrow", 1)[0], None, 1)[0]
    for count in (1, 200):
        with Server() as server:
            http, models = (
                server.connect(),
                [server.model(rehearsal={"idle": False}) for _ in range(count)],
            )
            for model in models:
                http.teach(model, lesson, "settled")
            loaded, before = server.resident_megabytes(), server.processor_seconds()
            time.sleep(5)
            busy = (server.processor_seconds() - before) / 5
            server.process.terminate()
            server.process.wait()
            ready, unloaded = seconds(server.start), server.resident_megabytes()
            first = seconds(server.connect().call, "POST", f"{models[0]}/predictions", question)
        yield {
            "models": str(count),
            "idle, % of a core": f"{100 * busy:.1f}",
            "resident once taught, MB": f"{loaded:.0f}",
            "ready after a restart, s": f"{ready:.2f}",
            "resident then, MB": f"{unloaded:.0f}",
            "first prediction, ms": f"{1000 * first:.0f}",
        }
