"""Score card payments for fraud, learn from chargebacks, and take back a bad batch.

Start `everlearn serve`, then run this file. EVERLEARN_URL names a server elsewhere.
The payments are generated, so the figures say nothing about real fraud.
"""

import random
import time
import uuid

from everlearn import Client

KEPT = 4  # one honest payment in this many is taught, and counts as this many
REVIEWED = 0.05  # the share of payments that there is time to check by hand
SECOND = 1 / 86_400  # in days
chance = random.Random(0)


def payments(count):
    """About one in fifty is fraud, which tends to be larger, from abroad and on a new account."""
    frauds = [chance.random() < 0.02 for _ in range(count)]
    records = [
        {
            "amount": round(chance.lognormvariate(4.8 if fraud else 3.4, 0.9), 2),
            "account_days": round(chance.expovariate(1 / (60 if fraud else 500))),
            "abroad": chance.random() < (0.6 if fraud else 0.1),
            "shop": chance.choice(["games", "gift cards"] + ([] if fraud else ["food", "fuel"])),
        }
        for fraud in frauds
    ]
    return records, frauds


def teach_history(model):
    """Every fraud and a sample of the rest. Weights keep the probabilities to the real rate."""
    history = zip(*payments(5000), strict=True)
    sample = [(x, fraud) for x, fraud in history if fraud or chance.random() < 1 / KEPT]
    for start in range(0, len(sample), 250):
        records, frauds = zip(*sample[start : start + 250], strict=True)
        model.teach(records, frauds, weights=[1 if fraud else KEPT for fraud in frauds])
    model.status("settled")


def choose_threshold(model, held_back):
    """The lowest probability that flags no more payments than can be checked."""
    curve = model.evaluate(*held_back)["rare_class"]["thresholds"]
    point = next(point for point in curve if point["flagged"] <= REVIEWED)
    print(
        f"Threshold {point['p']}: flags {point['flagged']:.1%} of payments, "
        f"with precision {point['precision']:.0%} and recall {point['recall']:.0%}"
    )
    return point["p"]


def score_a_day(model, threshold):
    """Returns the ids of the payments that will be charged back."""
    records, frauds = payments(300)
    ids = [f"P-{number}" for number in range(len(records))]
    for record, answer in zip(records, model.predictions(records, ids, reasons=1), strict=True):
        risk = next(each.p for each in answer.probabilities if each.y is True)
        if risk >= threshold:
            # Reasons are for the likelier answer, so below 50% they say why it may be honest.
            why = [f"{each.field} = {record[each.field]}" for each in answer.reasons]
            link = ", because " if answer.y else ", although "
            print(f"Flagged {answer.id}: risk {risk:.0%}", *why, sep=link)
    return [id for id, fraud in zip(ids, frauds, strict=True) if fraud]


def label_the_day(model, chargebacks):
    model.label(chargebacks, [True] * len(chargebacks))
    # Honest unless charged back. A real rule would wait 60 days or so, and be set from the start.
    model.change(late_labels={"assume": {"y": False, "after_days": SECOND / 10}})
    while not (assumed := [each for each in model.uploads() if each.kind == "assumed"]):
        time.sleep(0.1)
    print(f"Labelled {len(chargebacks)} chargebacks, and assumed {assumed[0].rows} honest")


def report(model, held_back, when):
    rare, alerts = model.evaluate(*held_back)["rare_class"], model.status().alerts
    print(
        f"{when}: ROC area {rare['roc_area']:.2f}, "
        f"precision-recall area {rare['precision_recall_area']:.2f}, alerts {len(alerts)}"
    )
    for alert in alerts:
        print(f"    {alert.kind}: {alert.detail}")


def main():
    with Client() as client:
        model = client.model(f"payments-{uuid.uuid4().hex[:6]}", task="classification")
        teach_history(model)
        held_back = payments(4000)
        label_the_day(model, score_a_day(model, choose_threshold(model, held_back)))
        report(model, held_back, "Before the bad batch")

        records, frauds = payments(500)
        model.teach(records, [not fraud for fraud in frauds])  # an export with its flag inverted
        report(model, held_back, "After the bad batch")

        bad = next(upload for upload in model.uploads() if upload.suspect)
        print(f"Rows {bad.first} to {bad.last} agreed {bad.agreement:.0%}, not {bad.usual:.0%}")
        model.undo(bad.first, bad.last)
        report(model, held_back, "After the undo")
        model.delete()


if __name__ == "__main__":
    main()
