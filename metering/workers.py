"""Runs independent tasks in this process or, if the settings name one, on a Dask cluster."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from gpuledger.metering.errors import Refusal
from gpuledger.metering.store.settings import StoreSettings
from gpuledger.metering.store.store import Workspace

if TYPE_CHECKING:
    from distributed import Client

Result = TypeVar("Result")


def run(
    workspace: Workspace, task: Callable[..., Result], arguments: Sequence[tuple[Any, ...]]
) -> Iterator[Result]:
    """Yield `task(workspace, *each)` in order.

    A task may run twice when a worker dies. That is harmless: tasks only read sources and write
    files under fresh names, and the caller alone commits.
    """
    address = workspace.settings.dask_scheduler
    if address is None or len(arguments) < 2:
        yield from (task(workspace, *each) for each in arguments)
        return
    place = (workspace.data_dir, workspace.settings.model_dump_json())
    with _connect(address) as client:
        # Results wait in the workers' memory, so only a few are asked for ahead.
        ahead = 2 * sum(client.nthreads().values())
        futures: deque[Any] = deque()
        for each in arguments:
            futures.append(client.submit(_remotely, task, _Opaque((place, each)), pure=False))
            if len(futures) > ahead:
                yield _result(futures.popleft(), address)
        while futures:
            yield _result(futures.popleft(), address)


class _Opaque:
    """Dask searches tuples and lists for tasks of its own; it leaves other objects alone."""

    def __init__(self, value: Any) -> None:
        self.value = value


def _remotely(task: Callable[..., Result], packed: _Opaque) -> Result:
    place, arguments = packed.value
    return task(_workspace(*place), *arguments)


@cache
def _workspace(data_dir: Path, settings: str) -> Workspace:
    return Workspace(data_dir, StoreSettings.model_validate_json(settings))


def _connect(address: str) -> "Client":
    try:
        from distributed import Client
    except ImportError:
        raise Refusal("store.dask_scheduler needs gpuledger's 'dask' extra.") from None
    try:
        client = Client(address, timeout=20, set_as_default=False)
        client.wait_for_workers(1, timeout=60)
    except (OSError, ValueError) as error:
        raise Refusal(
            f"No Dask worker answers at {address}: {error}. Start the scheduler and a worker, "
            "or remove store.dask_scheduler."
        ) from None
    return client


def _result(future: Any, address: str) -> Any:
    from concurrent.futures import CancelledError

    from distributed import KilledWorker

    try:
        return future.result()
    except (KilledWorker, CancelledError) as error:
        raise Refusal(
            f"The Dask cluster at {address} lost a task ({type(error).__name__}). "
            "Check its workers' memory and logs, then run the command again."
        ) from None
