"""The Open Inference Protocol. It has its own specification, so ours leaves these routes out."""

from fastapi import APIRouter, Request, Response
from pydantic import ValidationError

from everlearn.api.adapters import signature, tensors
from everlearn.api.bodies import Body, body_in, in_thread_if
from everlearn.api.routes.server import health
from everlearn.api.routing import NamedModel, answer, model_of, service_of
from everlearn.service.errors import Invalid, ModelFault, NotFound, NotTaught, from_pydantic
from everlearn.service.live import LiveModel
from everlearn.service.model.predictions import PredictionOptions
from everlearn.service.model.rows import Rows
from everlearn.service.model.schema import Schema
from everlearn.service.requests import predicting

router = APIRouter(include_in_schema=False)
MODEL = "/v2/models/{name}"
PARAMETERS = ("top", "quantiles", "precision")


@router.post(f"{MODEL}/infer")
async def infer(request: Request) -> Response:
    model, body = await model_of(request, request.path_params["name"]), body_in(request)
    asked, rows, options = await in_thread_if(body.is_large, _read, body, await _schema(model))
    result = await predicting.predict(service_of(request), model, rows, options)
    text, binary = await in_thread_if(
        len(rows) > predicting.INLINE_ROWS,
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
async def model_metadata(model: NamedModel) -> Response:
    schema = await _schema(model)
    inputs, outputs = signature.described_inputs(schema), signature.described_outputs(schema)
    return answer(
        {"name": model.name, "platform": "everlearn", "inputs": inputs, "outputs": outputs}
    )


@router.get(f"{MODEL}/ready")
async def model_ready(model: NamedModel) -> Response:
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


def _read(body: Body, schema: Schema) -> tuple[tensors.Inference, Rows, PredictionOptions]:
    asked, tables = tensors.read(body, schema.width)
    given = asked.parameters or {}  # any that are not ours are meant for other servers
    try:
        options = PredictionOptions(**{name: given[name] for name in PARAMETERS if name in given})
    except ValidationError as error:
        raise Invalid(f"In the parameters, {from_pydantic(error.errors())}") from None
    return asked, Rows(signature.inputs_from(tables, schema)), options
