"""The page that shows the OpenAPI document. Its links are relative, to work under any prefix."""

from fastapi import APIRouter, Response
from fastapi.openapi.docs import get_swagger_ui_html

router = APIRouter(include_in_schema=False)
FILES = "static-offline-docs"


@router.get("/docs")
async def page() -> Response:
    return get_swagger_ui_html(
        openapi_url="openapi.json",
        title="Everlearn API",
        swagger_js_url=f"{FILES}/swagger-ui-bundle.js",
        swagger_css_url=f"{FILES}/swagger-ui.css",
        swagger_favicon_url="dashboard/icon.svg",
        swagger_ui_parameters={"validatorUrl": None},
    )
