"""The dashboard's static shell."""

from fastapi import APIRouter

router = APIRouter(include_in_schema=False)
