"""What size and idleness cost."""

import time
from collections.abc import Iterator
from statistics import median

from benchmarks.server import Body, Server
from benchmarks.speed.measure import Row, bodies, rate, seconds, stream

CAPACITIES = (10_000, 1_000_000)
NO_CHANGE = Body(b"{}")  # a PATCH is answered once it is checkpointed


def by_memory_size() -> Iterator[Row]:
    """Narrow rows into a full memory. The checkpoint timed is the one after 1,000 more rows."""
    for capacity in CAPACITIES:
        with Server() as server:
            http = server.connect()
            model = server.model(memory={"capacity": capacity}, rehearsal={"idle": False})
            for seed in range(max(1, capacity // 100_000)):
                http.teach(model, bodies(*stream("narrow", min(capacity, 100_000), seed), 5000))
            learning = seconds(http.teach, model, bodies(*stream("narrow", 50_000, 99), 1000))
            checkpoints = []
            for body in bodies(*stream("narrow", 6000, 100), 1000):
                http.teach(model, [body])
                checkpoints.append(seconds(http.call, "PATCH", model, NO_CHANGE))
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


def what_is_written() -> Iterator[Row]:
    """By a default text model of 1,500 rows. Each new row is settled, and then has a snapshot."""
    x, y = stream("text", 1520)
    with Server() as server:
        http, model, written, grown = server.connect(), server.model(), [], []
        http.teach(model, bodies(x[:1500], y[:1500], 1500), "settled")
        http.call("POST", f"{model}/snapshots")
        for body in bodies(x[1500:], y[1500:], 1):
            before = server.written_megabytes()
            http.teach(model, [body], "settled")
            written.append(server.written_megabytes() - before)
            before = server.written_megabytes()
            http.call("POST", f"{model}/snapshots")
            grown.append(server.written_megabytes() - before)
        yield {
            "one more row, MB written": f"{median(written):.2f}",
            "a snapshot after it, MB written": f"{median(grown):.1f}",
            "the model, MB": f"{len(http.call('GET', f'{model}/archive')) / 1e6:.0f}",
            "disk with 21 snapshots, MB": f"{server.disk_megabytes():.0f}",
        }


def when_idle() -> Iterator[Row]:
    lesson, question = bodies(*stream("narrow", 50), 50), bodies(stream("narrow", 1)[0], None, 1)[0]
    for count in (1, 1000):
        with Server() as server:
            http = server.connect()
            models = [server.model(rehearsal={"idle": False}) for _ in range(count)]
            for model in models:
                http.teach(model, lesson, "settled")
            time.sleep(1)
            loaded, before = server.resident_megabytes(), server.processor_seconds()
            time.sleep(5)
            busy = (server.processor_seconds() - before) / 5
            server.process.terminate()
            server.process.wait()
            ready, http = seconds(server.start), server.connect()
            first = seconds(http.call, "POST", f"{models[0]}/predictions", question)
            listing, scrape = (seconds(http.call, "GET", at) for at in ("/v1/models", "/metrics"))
            time.sleep(1)
            yield {
                "models": f"{count:,}",
                "idle, % of a core": f"{100 * busy:.1f}",
                "resident once taught, MB": f"{loaded:.0f}",
                "ready after a restart, s": f"{ready:.2f}",
                "resident then, MB": f"{server.resident_megabytes():.0f}",
                "first prediction, ms": f"{1000 * first:.0f}",
                "list, ms": f"{1000 * listing:.0f}",
                "scrape, ms": f"{1000 * scrape:.0f}",
            }
