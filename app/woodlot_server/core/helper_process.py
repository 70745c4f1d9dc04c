"""One helper: a process that runs the calls that it is sent, one at a time. To stop one, it is killed."""

import asyncio
import gc
import os
import pickle
import socket
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from threading import Thread
from typing import Any, NamedTuple

import psutil

from woodlot.errors import InputError
from woodlot_server.core.backend import Backend
from woodlot_server.core.errors import ApiError, translate
from woodlot_server.core.logs import configure_logging, request_id
from woodlot_server.core.process import release_memory
from woodlot_server.core.settings import Settings

LENGTH_BYTES = 8
# Not by `multiprocessing`, which would import the command line, and hear Ctrl-C until the imports are done.
# Stop signals may reach the whole group; the server decides.
START = (
    "import signal, sys; [signal.signal(n, signal.SIG_IGN) for n in (signal.SIGINT, signal.SIGTERM)]; "
    f"sys.path[:] = sys.argv[3:]; from {__name__} import serve; serve(int(sys.argv[1]), sys.argv[2])"
)


class Call(NamedTuple):
    work: Callable[[], Any]
    backend: Backend
    request_id: str | None
    # Whether the memory that the work has freed is to go back to the system before the reply.
    releases_memory: bool


class HelperDiedError(Exception):
    """The text says how, as the end of a sentence."""


def launch(far_end: socket.socket, log_level: str) -> subprocess.Popen[bytes]:
    command = [sys.executable, "-c", START, str(far_end.fileno()), log_level, *sys.path]
    return subprocess.Popen(command, stdin=subprocess.PIPE, pass_fds=[far_end.fileno()])


class Helper:
    """The server's end. Used only from the event loop."""

    def __init__(self, settings: Settings) -> None:
        self._socket, far_end = socket.socketpair()
        self._socket.setblocking(False)
        with far_end:
            self._process = launch(far_end, settings.log_level)
        self._usage = psutil.Process(self._process.pid)
        # Predictions come first. It is done from here so that the imports and every thread are covered.
        self._usage.nice(min(19, self._usage.nice() + settings.job_niceness))

    def is_alive(self) -> bool:
        return self._process.poll() is None

    def own_bytes(self) -> int:
        """Its resident memory, without the libraries and files that it has only mapped."""
        with suppress(psutil.Error):
            memory = self._usage.memory_info()
            return int(memory.rss - getattr(memory, "shared", 0))
        return 0

    async def call(self, call: Call) -> tuple[Any, Exception | None]:
        """The result or the error. If this raises, the helper must be killed."""
        try:
            await asyncio.get_running_loop().sock_sendall(self._socket, pickle.dumps(call))
            length = int.from_bytes(await self._receive(LENGTH_BYTES))
            outcome: tuple[Any, Exception | None] = pickle.loads(await self._receive(length))
        except (EOFError, ConnectionError):
            code = await asyncio.to_thread(self._process.wait)
            raise HelperDiedError(
                "was killed, most likely for lack of memory" if code == -9 else f"ended with exit code {code}"
            ) from None
        return outcome

    def interrupt(self) -> None:
        """Make the running call raise `HelperDiedError`."""
        self._process.kill()

    async def kill(self) -> None:
        """Once this returns, its memory is free and it writes to no file."""
        self._process.kill()
        self._socket.close()
        await asyncio.to_thread(self._process.communicate)

    async def _receive(self, n_bytes: int) -> bytearray:
        data, loop = bytearray(), asyncio.get_running_loop()
        while len(data) < n_bytes:
            if not (chunk := await loop.sock_recv(self._socket, n_bytes - len(data))):
                raise EOFError
            data += chunk
        return data


def serve(descriptor: int, log_level: str) -> None:
    """The helper's main loop."""
    Thread(target=_die_with_server, name="server-watch", daemon=True).start()
    with suppress(OSError):  # When memory runs out, Linux is to kill a helper rather than the server.
        Path("/proc/self/oom_score_adj").write_text("1000")
    configure_logging(log_level)
    gc.freeze()
    with socket.socket(fileno=descriptor) as server, suppress(EOFError, ConnectionError):
        calls = server.makefile("rb")
        while True:
            call: Call = pickle.load(calls)
            reply, releases_memory = _run(call), call.releases_memory
            del call
            if releases_memory:
                release_memory()
            server.sendall(len(reply).to_bytes(LENGTH_BYTES) + reply)
    os._exit(0)


def _run(call: Call) -> bytes:
    request_id.set(call.request_id)
    try:
        with call.backend.objects.using():
            return pickle.dumps((call.work(), None))
    except (ApiError, InputError) as error:
        return pickle.dumps((None, error))
    except Exception as error:
        return pickle.dumps((None, translate(error)))


def _die_with_server() -> None:
    """The server holds the other end of standard input, which closes even on `kill -9`."""
    os.read(0, 1)
    os._exit(1)
