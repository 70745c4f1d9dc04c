"""Networks that fail, played by a transport of httpx."""

import socket

import httpx
import pytest

import woodlot_client as woodlot
from harness.server import FULL_TREE, new_name
from tests.client.conftest import KEY
from woodlot_client import Client, session, wires

NO_MODELS = httpx.Response(200, json={"items": [], "next": None})


@pytest.fixture(autouse=True)
def pauses(monkeypatch):
    """The client's clock moves only when it sleeps."""
    slept = []

    async def sleep(self, seconds):
        slept.append(seconds)

    monkeypatch.setattr(wires.BlockingWire, "sleep", sleep)
    monkeypatch.setattr(session, "monotonic", lambda: 1 + sum(slept))
    return slept


def scripted(*steps, **options):
    steps = iter(steps)

    def answer(request):
        if isinstance(step := next(steps), Exception):
            raise step
        return step

    return Client("http://localhost", "", http_options={"transport": httpx.MockTransport(answer)}, **options)


def problem(status, code, retry_after=None):
    headers = {"Content-Type": "application/problem+json"} | (
        {"Retry-After": retry_after} if retry_after else {}
    )
    return httpx.Response(status, json={"code": code, "detail": "Words."}, headers=headers)


class LosesEveryOtherReply(httpx.HTTPTransport):
    n_requests = 0

    def handle_request(self, request):
        reply = super().handle_request(request)
        self.n_requests += 1
        if self.n_requests % 2:
            reply.read()
            raise httpx.ReadError("lost")
        return reply


def test_work_whose_reply_was_lost_is_done_once(server, client, penguins):
    name, n_datasets = new_name(), len(client.datasets())
    options = {"http_options": {"transport": LosesEveryOtherReply()}, "on_warning": lambda warning: None}
    with Client(server.url, KEY, **options) as unlucky:
        for number in (1, 2, 3, 4):
            assert unlucky.train(penguins, "species", name=name, **FULL_TREE).version == number
        unlucky.delete_model(name)
        for number in (1, 2, 3):
            unlucky.promote(f"{name}@{number}")
        unlucky.roll_back(name)
    assert [(model.version, model.aliases) for model in client.versions(name)] == [
        (1, []),
        (2, ["production"]),
        (3, []),
    ]
    assert len(client.datasets()) == n_datasets + 4


def test_retry_after_is_obeyed(pauses):
    assert scripted(problem(429, "queue_full", "7"), httpx.Response(502), NO_MODELS).models() == []
    assert 7 <= pauses[0] < 8
    assert pauses[1] < 1


@pytest.mark.parametrize(
    ("reply", "error"),
    [
        (problem(503, "out_of_memory"), woodlot.UnavailableError),
        (problem(429, "queue_full", "3600"), woodlot.UnavailableError),
        (problem(429, "queue_full", "Fri, 01 Jan 2100 00:00:00 GMT"), woodlot.UnavailableError),
        (problem(500, "internal_error"), woodlot.ServerError),
        (httpx.Response(413, html="<h1>Too large</h1>"), woodlot.InvalidInputError),
        (httpx.Response(200, html="<h1>Sign in</h1>"), woodlot.UnreachableError),
        (httpx.Response(404, json={"detail": "Not Found"}), woodlot.UnreachableError),
        (httpx.Response(308, headers={"Location": "https://localhost"}), woodlot.UnreachableError),
    ],
)
def test_what_will_not_pass_soon_is_raised_at_once(reply, error, pauses):
    with pytest.raises(error):
        scripted(reply).models()
    assert not pauses


def test_a_restart_is_ridden_out_but_not_for_ever(pauses):
    down = httpx.ConnectError("refused")
    client = scripted(NO_MODELS, down, down, NO_MODELS, *[down] * 100, retry_seconds=30)
    assert client.models() == client.models() == []
    pauses.clear()
    with pytest.raises(woodlot.UnreachableError):
        client.models()
    assert 20 < sum(pauses) <= 30


def test_a_server_that_was_never_there_is_reported_at_once(pauses):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"127.0.0.1:{deaf.getsockname()[1]}"
        with Client(f"http://me:secret@{url}") as client, pytest.raises(woodlot.UnreachableError) as raised:
            client.models()
    assert f"at http://{url} " in str(raised.value)
    assert "woodlot serve" in str(raised.value)
    assert not pauses


def test_a_failed_job_raises_its_problem():
    job = {
        "id": "7",
        "kind": "training",
        "status": "failed",
        "progress": 0,
        "error": {"code": "a", "detail": "B."},
    }
    with pytest.raises(woodlot.JobError, match="B") as raised:
        scripted(httpx.Response(200, json=job)).wait("7")
    assert (raised.value.code, raised.value.job.id) == ("a", "7")


def test_a_broken_download_starts_afresh_or_leaves_the_old_file(tmp_path):
    def download(*pieces):
        def stream():
            for piece in pieces:
                if piece is None:
                    raise httpx.ReadError("cut")
                yield piece

        return httpx.Response(200, content=stream(), headers={"Content-Type": "application/octet-stream"})

    path = tmp_path / "model"
    scripted(download(b"the longer half", None), download(b"whole")).export("m", path)
    with pytest.raises(woodlot.UnreachableError):
        scripted(download(b"half", None), retry_seconds=0).export("m", path)
    assert {file.name: file.read_bytes() for file in tmp_path.iterdir()} == {"model": b"whole"}


def test_a_proxy_is_not_asked_for_localhost(server, monkeypatch):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{deaf.getsockname()[1]}")
        monkeypatch.setenv("no_proxy", "")
        with Client(server.url, KEY) as client:
            assert client.jobs("queued") == []


@pytest.mark.parametrize(
    ("url", "key"), [("localhost:8000", ""), ("http://", ""), ("http://localhost", "sec\nret")]
)
def test_a_bad_url_or_key_is_refused_without_showing_the_key(url, key):
    with pytest.raises(woodlot.InvalidInputError) as raised:
        Client(url, key)
    assert "sec" not in str(raised.value)
