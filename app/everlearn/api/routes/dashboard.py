"""The dashboard's page and files."""

from fastapi import APIRouter

router = APIRouter(include_in_schema=False)
