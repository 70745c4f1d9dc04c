"""Starts Woodlot's processes as forks of `template.py`, so that a kill costs no seconds of imports.

They run the service's own code. Only the two calls that start a job's process and a helper are replaced.
"""

import multiprocessing
import os
from collections.abc import Callable
from contextlib import suppress
from multiprocessing import forkserver
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from pathlib import Path
from socket import socket
from types import SimpleNamespace
from typing import Any

import psutil

from woodlot_server.cli.main import cli
from woodlot_server.core import helper_process
from woodlot_server.core.process import die_with_parent
from woodlot_server.jobs import child

FORKS = multiprocessing.get_context("forkserver")
FORKS.set_forkserver_preload(["faults.template"])
JOB_PROCESS, HELPER = "woodlot-job", "woodlot-helper"


def start(arguments: list[str], environment: dict[str, str], log: Path) -> BaseProcess:
    """As the command `woodlot`."""
    forkserver.ensure_running()
    address = forkserver._forkserver._forkserver_address
    process = _fork("woodlot", environment, log, _command, (arguments, log, address))
    process.start()
    return process


def named(name: str) -> list[psutil.Process]:
    """The live forks of that kind, the older first."""
    found = []
    for process in psutil.Process(forkserver._forkserver._forkserver_pid).children():
        with suppress(psutil.NoSuchProcess):
            if process.name() == name and process.status() != psutil.STATUS_ZOMBIE:
                found.append(process)
    return sorted(found, key=psutil.Process.create_time)


def _fork(name: str, environment: dict[str, str], log: Path, *call: Any) -> BaseProcess:
    return FORKS.Process(target=_enter, args=(name, environment, log, *call))


def _enter(
    name: str, environment: dict[str, str], log: Path, target: Callable[..., None], args: tuple[Any, ...]
) -> None:
    Path("/proc/self/comm").write_text(name)
    os.environ.clear()
    os.environ.update(environment)
    with log.open("a") as file:
        os.dup2(file.fileno(), 2)
    target(*args)


def _command(arguments: list[str], log: Path, address: str) -> None:
    die_with_parent()
    # Or `multiprocessing` would start another template.
    forkserver._forkserver._forkserver_address, forkserver._forkserver.ensure_running = address, lambda: None
    forkserver.ensure_running = lambda: None

    def job_process(target: Callable[..., None], args: tuple[Any, ...], **_: object) -> BaseProcess:
        return _fork(JOB_PROCESS, dict(os.environ), log, target, args)

    child.SPAWN = SimpleNamespace(RawValue=FORKS.RawValue, Pipe=FORKS.Pipe, Process=job_process)
    helper_process.launch = lambda far_end, log_level: _ForkedHelper(far_end, log_level, log)
    cli(arguments)


class _ForkedHelper:
    """What a helper's owner uses of `Popen`."""

    def __init__(self, far_end: socket, log_level: str, log: Path) -> None:
        stdin, self._stdin = FORKS.Pipe(duplex=False)
        self._process = _fork(HELPER, dict(os.environ), log, _help, (far_end, stdin, log_level))
        with stdin:
            self._process.start()
        self.pid, self.kill = self._process.pid, self._process.kill

    def poll(self) -> int | None:
        return self._process.exitcode

    def wait(self) -> int | None:
        self._process.join()
        return self._process.exitcode

    def communicate(self) -> None:
        self._stdin.close()
        self.wait()


def _help(far_end: socket, stdin: Connection, log_level: str) -> None:
    os.dup2(stdin.fileno(), 0)
    helper_process.serve(far_end.detach(), log_level)
