from datetime import datetime
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from typer import Option

from woodlot_server.cli.commands.calling import AsJson, Url, connect
from woodlot_server.cli.commands.showing import local_time, say, show_json, show_table

if TYPE_CHECKING:
    from woodlot_client import Job


def jobs(
    job_id: Annotated[str | None, typer.Argument(metavar="[ID]", help="Show only this job.")] = None,
    wait: Annotated[
        bool, Option("--wait", help="Follow the job to its end. Ctrl-C leaves it running.")
    ] = False,
    cancel: Annotated[bool, Option("--cancel", help="Stop the job.")] = False,
    status: Literal["queued", "running", "succeeded", "failed", "cancelled"] | None = None,
    limit: Annotated[int, Option(min=1, help="The most jobs to list.")] = 20,
    as_json: AsJson = False,
    url: Url = None,
) -> None:
    """List the newest jobs, or show, follow or cancel one."""
    if wait + cancel > (job_id is not None):
        raise typer.BadParameter("Give a job's id, and either --wait or --cancel.")
    with connect(url, as_json) as client:
        if job_id is None:
            (show_json if as_json else _show)(client.jobs(status, limit))
        else:
            job = client.cancel(job_id) if cancel else client.wait(job_id) if wait else client.job(job_id)
            show_json(job) if as_json else _show([job])


def _show(jobs: list["Job"]) -> None:
    if not jobs:
        say("There are no such jobs.", is_aside=True)
        return
    rows = [
        (job.id, job.kind, job.status, local_time(job.created_at), _seconds(job), _outcome(job))
        for job in jobs
    ]
    show_table(["Job", "Kind", "Status", "Submitted", "Seconds", "Outcome"], rows)


def _seconds(job: "Job") -> float | None:
    if not (job.started_at and job.ended_at):
        return None
    return round(
        (datetime.fromisoformat(job.ended_at) - datetime.fromisoformat(job.started_at)).total_seconds(), 1
    )


def _outcome(job: "Job") -> str:
    if job.error:
        return job.error["detail"]
    if job.result and {"model", "version"} <= job.result.keys():
        return "{model}@{version}".format_map(job.result)
    return f"{job.progress:.0%} done" if job.status == "running" else ""
