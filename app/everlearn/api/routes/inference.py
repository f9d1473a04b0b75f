"""The Open Inference Protocol. It has its own specification, so ours leaves these routes out."""

from fastapi import APIRouter, Request, Response
from pydantic import ValidationError

from everlearn.api import problems
from everlearn.api.adapters import signature, tensors
from everlearn.api.bodies import off_loop_if
from everlearn.api.routes.rows import Predicting
from everlearn.api.routes.server import health
from everlearn.api.routing import answer, model_of, service_of
from everlearn.api.uploads import INLINE_BYTES, Body, body_in
from everlearn.service.errors import Invalid, ModelFault, NotFound, NotTaught
from everlearn.service.live import LiveModel
from everlearn.service.model.schema import Schema
from everlearn.service.requests import predicting

router = APIRouter(include_in_schema=False)
MODEL = "/v2/models/{name}"
PARAMETERS = ("top", "quantiles", "precision")


@router.post(f"{MODEL}/infer")
async def infer(request: Request) -> Response:
    model, body = await model_of(request), body_in(request)
    is_large = len(body.data) > INLINE_BYTES
    asked, question = await off_loop_if(is_large, _read, body, await _schema(model))
    result = await predicting.predict(service_of(request), model, question)
    text, binary = await off_loop_if(
        len(question.inputs) > predicting.INLINE_ROWS,
        lambda: tensors.write(asked, model.name, signature.outputs_from(result)),
    )
    if binary is None:
        return Response(text, media_type="application/json")
    headers = {tensors.JSON_LENGTH: str(len(text))}
    return Response(text + binary, headers=headers, media_type="application/octet-stream")


@router.get("/v2")
async def server_metadata(request: Request) -> Response:
    extensions = ["binary_tensor_data"]
    return answer({"name": "everlearn", "version": request.app.version, "extensions": extensions})


@router.get("/v2/health/live")
async def server_live() -> Response:
    return answer({"live": True})


@router.get("/v2/health/ready")
async def server_ready(request: Request) -> Response:
    await health(request)
    return answer({"live": True, "ready": True})  # the specification names one, KServe the other


@router.get(MODEL)
async def model_metadata(request: Request) -> Response:
    model = await model_of(request)
    schema = await _schema(model)
    inputs, outputs = signature.described_inputs(schema), signature.described_outputs(schema)
    return answer(
        {"name": model.name, "platform": "everlearn", "inputs": inputs, "outputs": outputs}
    )


@router.get(f"{MODEL}/ready")
async def model_ready(request: Request) -> Response:
    model = await model_of(request)
    try:
        await _schema(model)
    except (NotTaught, ModelFault) as problem:
        return answer({"name": model.name, "ready": False, "error": str(problem)}, 503)
    return answer({"name": model.name, "ready": True})


@router.api_route(f"{MODEL}/versions/{{rest:path}}", methods=["GET", "POST"])
async def versions() -> Response:
    raise NotFound("Models have no versions. Leave the version out, and pin a snapshot instead.")


async def _schema(model: LiveModel) -> Schema:
    view = await model.current()
    if view.predictor is None:
        raise NotTaught(f"Model {model.name} has learned nothing yet, so it has no inputs.")
    return view.schema


def _read(body: Body, schema: Schema) -> tuple[tensors.Inference, predicting.Question]:
    asked, tables = tensors.read(body, schema.width)
    given = asked.parameters or {}  # the others are meant for other servers
    try:
        wanted = Predicting(**{name: given[name] for name in PARAMETERS if name in given})
    except ValidationError as error:
        raise Invalid(f"In the parameters, {problems.invalid(error.errors())}") from None
    inputs, levels = signature.inputs_from(tables, schema), wanted.levels
    return asked, predicting.Question(
        inputs, None, wanted.top, quantiles=levels, precision=wanted.precision
    )
