from typing import Annotated, Literal

from fastapi import Path, Query, Response
from starlette.concurrency import run_in_threadpool

from app.core.openapi import example
from app.core.routing import api_router
from app.models.registry import RegistryDep
from app.models.schemas import Reference
from ml.explain.tree_json import TreeNode, tree_json

router = api_router("analyses")


@router.get("/models/{ref}/trees/{index}", response_model=TreeNode)
async def get_tree(
    registry: RegistryDep,
    ref: Reference,
    index: Annotated[int, Path(ge=0, description="Counted from 0.", openapi_examples=example(0))],
    format: Literal["json"] = "json",
    max_depth: Annotated[int | None, Query(ge=0, lt=2**31, description="Leave out deeper nodes.")] = None,
) -> Response:
    """One tree, nested. A row goes left when its value is below `threshold` or among `categories`."""
    model = (await registry.get(ref)).model
    return Response(
        await run_in_threadpool(tree_json, model, index, max_depth), media_type="application/json"
    )
