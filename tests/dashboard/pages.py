"""Short ways to work a page, and a model to show on it."""

import numpy as np

from servers import blobs

SMALL = {"network": {"hidden": [16]}, "rehearsal": {"idle": False}}
FORGETFUL = SMALL | {"rehearsal": {"replay": 0, "idle": False}}
MARKUP = '<img src=x onerror="document.title=1">'


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def confirm(page, action):
    page.get_by_role("dialog").get_by_role("button", name=action, exact=True).click()


def enter(page, name, text):
    page.get_by_label(name).and_(page.locator("input, textarea")).fill(text)
    page.keyboard.press("Enter")


def panel(page, title):
    return page.get_by_role("region", name=title, exact=True)


def tickets(server, **options):
    model = server.model(**SMALL | options)
    requests = {"delivery": "where is my parcel", "refund": "I want my money back"}
    rows = [(f"{text} {number}", y) for number in range(30) for y, text in requests.items()]
    model.teach(*zip(*rows, strict=True), wait="settled")
    return model


def poll_now(page):
    """Returns once the page has the server's latest state, without waiting out its period."""
    page.evaluate("import('./dashboard/feed.js').then(({ poll }) => poll())")


def spoiled(server, **options):
    """A model that was taught two classes well, and then 150 rows with the labels swapped."""
    model, (x, y) = server.model(**SMALL | options), blobs(950, classes=2)
    for rows in np.split(np.arange(800), 4):
        model.teach(x[rows], y[rows])
    model.teach(x[800:], 1 - y[800:])
    return model
