"""Why an answer is what it is: the served model is asked again, without each likely cause."""

import asyncio

from everlearn.service.live import LiveModel
from everlearn.service.model.answers import Reason
from everlearn.service.model.lesson import Inputs
from everlearn.service.model.reasons import measured, pieces, varied
from everlearn.service.model.view import View
from everlearn.service.requests.teaching import embedded
from everlearn.service.service import Service


async def of(
    service: Service, model: LiveModel, view: View, inputs: Inputs, count: int
) -> list[list[Reason]]:
    found = []
    for some in pieces(inputs, count):
        causes, variants = await asyncio.to_thread(varied, view, some, count)
        if model.spec.text.encoder:
            variants = await embedded(service, model, view.schema, variants)
        found += await asyncio.to_thread(measured, view, some, causes, variants, count)
    return found
