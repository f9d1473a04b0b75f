"""Route support tickets to teams, and learn from the ones that a person has to handle.

Start `everlearn serve`, then run this file. EVERLEARN_URL names a server elsewhere.
"""

import random
import uuid

from everlearn import Client

# Made-up tickets, to stand in for a help desk's history.
SUBJECTS = {
    "billing": (
        ["my invoice", "the monthly charge", "our receipt", "the card payment", "my refund"],
        ["is too high", "was taken twice", "shows the wrong tax", "is in the wrong currency"],
    ),
    "access": (
        [
            "my password",
            "the login page",
            "the sign-in code",
            "our admin account",
            "the reset link",
        ],
        ["is rejected", "has expired", "locks me out", "does not work"],
    ),
    "delivery": (
        ["my parcel", "the package", "our shipment", "the box", "my order"],
        ["never arrived", "came damaged", "went to the wrong address", "is stuck in transit"],
    ),
}
OPENINGS = ["", "Hello, ", "Please help: ", "I think ", "Once again "]
PRIVACY_REQUESTS = [
    "Erase all personal data you hold about me",
    "Send me a copy of my personal data under GDPR",
    "Stop sharing my data with advertisers",
    "Who is your data protection officer?",
    "I withdraw consent, delete my personal details",
]


def history(count):
    chance = random.Random(0)
    teams = chance.choices(list(SUBJECTS), k=count)
    texts = [
        chance.choice(OPENINGS) + " ".join(map(chance.choice, SUBJECTS[team])) for team in teams
    ]
    return [{"text": text} for text in texts], teams


def route(tickets, ticket_id, text):
    """Send a ticket to its team, or to a person if the model is unsure or on unfamiliar ground."""
    ticket = {"text": text}
    [answer] = tickets.predictions([ticket], [ticket_id], precision=0.95, explain=1, reasons=2)
    trusted = not answer.abstain and answer.novelty < 0.8
    print(f"{text} -> {answer.y if trusted else 'a person'}")
    print(f"    confidence {answer.confidence:.2f}, novelty {answer.novelty:.2f}", end=", ")
    print("because of", [reason.word or reason.field for reason in answer.reasons])


def main():
    with Client() as client:
        tickets = client.model(f"tickets-{uuid.uuid4().hex[:6]}", task="classification")
        tickets.teach(*history(120), wait="settled")
        route(tickets, "T-1", "Hello, the parcel never arived")
        route(tickets, "T-2", "I think our invoice was taken twice")

        # No team has seen the like of these. Whoever handles them names a new one.
        ids = [f"P-{number}" for number in range(len(PRIVACY_REQUESTS))]
        for ticket_id, text in zip(ids, PRIVACY_REQUESTS, strict=True):
            route(tickets, ticket_id, text)
        decided = dict.fromkeys(ids, "privacy") | {"T-1": "delivery", "T-2": "billing"}
        for ticket in tickets.review():
            team = decided[ticket.id]  # where a person would be asked
            tickets.label(ticket.id, team)
            if team != ticket.y:
                tickets.correct(ticket.id, team)

        route(tickets, "T-3", "Delete all personal data you hold")
        route(tickets, "T-4", "Please help: my password has expired")

        # The help desk wants this one to go to billing, and one correction is enough.
        route(tickets, "T-5", "My parcel is stuck in transit")
        tickets.correct("T-5", "billing")
        route(tickets, "T-6", "My parcel is stuck in transit")
        tickets.delete()


if __name__ == "__main__":
    main()
