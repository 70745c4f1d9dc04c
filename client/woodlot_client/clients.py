"""The blocking client and the async one."""

from collections.abc import Callable, Coroutine, Mapping
from functools import wraps
from typing import Any, Concatenate, ParamSpec, Self, TypedDict, TypeVar, Unpack

from woodlot_client.calls import Calls
from woodlot_client.replies import WarningMessage
from woodlot_client.wires import AsyncWire, BlockingWire

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


class AsyncClient(Calls):
    """`Client`, with `await` before each call."""

    _wire = AsyncWire

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


class _BlockingCalls(Calls):
    _wire = BlockingWire


def _blocking(
    call: Callable[Concatenate[Calls, Arguments], Coroutine[Any, Any, Result]],
) -> Callable[Concatenate["Client", Arguments], Result]:
    """On a blocking wire a call never suspends: its first step is its last, and needs no event loop."""

    @wraps(call)
    def run(client: "Client", /, *arguments: Arguments.args, **named: Arguments.kwargs) -> Result:
        try:
            call(client._calls, *arguments, **named).send(None)
        except StopIteration as end:
            result: Result = end.value
            return result
        raise AssertionError(f"{call.__name__} awaited something other than its wire")

    return run


class Options(TypedDict, total=False):
    timeout: float
    retry_seconds: float
    progress: bool | None
    on_warning: Callable[[WarningMessage], object]
    http_options: Mapping[str, Any] | None


class Client:
    """Calls a Woodlot server. Threads may share it.

    `url` and `api_key` default to WOODLOT_URL (else http://127.0.0.1:8000) and WOODLOT_API_KEY.
    """

    def __init__(
        self, url: str | None = None, api_key: str | None = None, **options: Unpack[Options]
    ) -> None:
        self._calls = _BlockingCalls(url, api_key, **options)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    close = _blocking(Calls.close)
    request = _blocking(Calls.request)
    upload = _blocking(Calls.upload)
    dataset = _blocking(Calls.dataset)
    datasets = _blocking(Calls.datasets)
    delete_dataset = _blocking(Calls.delete_dataset)
    train = _blocking(Calls.train)
    start_training = _blocking(Calls.start_training)
    evaluate = _blocking(Calls.evaluate)
    predict = _blocking(Calls.predict)
    predict_csv = _blocking(Calls.predict_csv)
    predict_batch = _blocking(Calls.predict_batch)
    explain = _blocking(Calls.explain)
    model = _blocking(Calls.model)
    update_model = _blocking(Calls.update_model)
    models = _blocking(Calls.models)
    versions = _blocking(Calls.versions)
    promote = _blocking(Calls.promote)
    roll_back = _blocking(Calls.roll_back)
    delete_model = _blocking(Calls.delete_model)
    export = _blocking(Calls.export)
    import_model = _blocking(Calls.import_model)
    job = _blocking(Calls.job)
    jobs = _blocking(Calls.jobs)
    cancel = _blocking(Calls.cancel)
    wait = _blocking(Calls.wait)
