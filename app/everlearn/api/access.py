"""What each key may do. Whatever is not allowed here is refused, new routes included."""

import re
from dataclasses import dataclass

from fastapi import Request

from everlearn.answers import Role, Status
from everlearn.service.errors import Forbidden

ACCESS = "everlearn.access"
"""The key of a request's `Access` in its scope. It is absent if the request may do everything."""

UNDER_A_MODEL = re.compile(r"(/v[12])/models/([^/]+)(.*)", re.S)
OVERVIEWS = {"GET /v1/models", "GET /metrics", "GET /v2"}
"""The only routes outside a model that a limited key may use. Each shows only its own models."""
READING = {
    "GET /v1",
    "GET /v1/quality",
    "GET /v1/snapshots",
    "GET /v1/snapshots/{id}",
    "GET /v1/uploads",
    "POST /v1/predictions",
    "POST /v1/evaluations",
    "GET /v2",
    "GET /v2/ready",
    "POST /v2/infer",
}
"""Routes under a model, with `/models/{name}` left out."""
TEACHING = READING | {
    "POST /v1/exemplars",
    "POST /v1/labels",
    "POST /v1/corrections",
    "GET /v1/review",
    "GET /v1/label-studio/health",
    "POST /v1/label-studio/setup",
    "POST /v1/label-studio/predict",
    "POST /v1/label-studio/webhook",
}


@dataclass(frozen=True)
class Access:
    role: Role
    models: frozenset[str] | None = None
    """None stands for all."""
    name: str | None = None
    """The scoped key's name, if the request came with one."""

    def check(self, method: str, path: str) -> None:
        """It never looks a model up, so that a refusal does not reveal which models exist."""
        method = "GET" if method == "HEAD" else method
        if not (match := UNDER_A_MODEL.fullmatch(path)):
            if f"{method} {path}" not in OVERVIEWS:
                raise Forbidden("Only the server's own key may do this.")
            return
        version, model, rest = match.groups()
        if not self.covers(model):
            raise Forbidden("This key is for other models. GET /v1/models lists them.")
        route = f"{method} {version}{re.sub('/[0-9]+$', '/{id}', rest)}"
        if self.role == "read" and route not in READING:
            raise Forbidden("A read-only key may only read figures and predict without ids.")
        if self.role == "teach" and route not in TEACHING:
            raise Forbidden("This key may predict, teach and correct. This needs the role manage.")

    def covers(self, model: str) -> bool:
        return self.models is None or model in self.models

    def visible(self, statuses: list[Status]) -> list[Status]:
        return [status for status in statuses if self.covers(status.name)]


EVERYTHING, READ_ONLY = Access("manage"), Access("read")


def access_of(request: Request) -> Access:
    return request.scope.get(ACCESS, EVERYTHING)
