"""Made-up messages to a shop's help desk, for the demo to learn."""

from random import Random

REQUESTS = {
    "delivery": (
        "where is my {item}",
        "my {item} has still not arrived",
        "the courier left the {item} at the wrong address",
        "when will you ship the {item}",
        "tracking shows no news of my {item}",
        "the parcel with my {item} is late",
    ),
    "refund": (
        "I want my money back for the {item}",
        "please refund the {item}",
        "how do I return the {item}",
        "I sent the {item} back and have had no refund",
        "cancel the {item} and repay me",
        "I changed my mind about the {item}",
    ),
    "repair": (
        "my {item} is broken",
        "the {item} stopped working",
        "can you fix my {item}",
        "the {item} makes a strange noise",
        "my {item} will not switch on",
        "is the crack in my {item} under warranty",
    ),
    "billing": (
        "I was charged twice for the {item}",
        "please send an invoice for the {item}",
        "my card was declined when I paid for the {item}",
        "the price of the {item} on my bill is wrong",
        "can I pay for the {item} in instalments",
        "the receipt for my {item} shows too much tax",
    ),
    "account": (
        "I cannot log in to review my {item}",
        "I forgot my password and want to order a {item}",
        "change the email on my account before I buy the {item}",
        "my profile was locked after I chose a {item}",
        "delete my account and my review of the {item}",
        "the sign-in code never came, so I cannot register my {item}",
    ),
    "stock": (
        "when will the {item} be back in stock",
        "do you sell the {item} in blue",
        "is there a larger {item} than this one",
        "can I reserve a {item} at my local shop",
        "the {item} I want is sold out",
        "will you have a newer {item} soon",
    ),
}
ITEMS = ("kettle", "lamp", "phone", "laptop", "bicycle", "camera", "toaster", "watch", "printer")
OPENINGS = ("Hello,", "Hi there,", "Good morning,", "Sorry to bother you, but", "Help,", "Urgent:")
ENDINGS = ("Thanks.", "Please help.", "Can you look into it?", "Kind regards.", "Write back soon.")


def message(topic: str, orders: range, random: Random) -> str:
    """All topics share their items, openings and endings, so only the request tells them apart."""
    request = random.choice(REQUESTS[topic]).format(item=random.choice(ITEMS))
    opening, order, ending = random.choice(OPENINGS), random.choice(orders), random.choice(ENDINGS)
    return f"{opening} {request}. Order {order}. {ending}"
