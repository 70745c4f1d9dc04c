"""Reaching an S3 bucket, with the usual `AWS_*` variables."""

import os
import re
from datetime import timedelta
from typing import TYPE_CHECKING, cast

from obstore.exceptions import BaseError as BucketError
from obstore.store import S3Store

from woodlot_server.core.settings import SetupError

if TYPE_CHECKING:
    from obstore.store import ClientConfig, RetryConfig

# obstore's own default keeps a request waiting for three minutes.
RETRIES: "RetryConfig" = {"max_retries": 5, "retry_timeout": timedelta(seconds=15)}
# `timeout` covers a whole transfer, and cannot be turned off. `read_timeout` ends one that has stalled.
TIMEOUTS = {"timeout": "1day", "read_timeout": "30s"}
# The time spent sending counts as a stall, so the parts of a large object need longer.
UPLOAD_TIMEOUTS = {"timeout": "10min", "read_timeout": "10min"}
# Once it is given any of its client's options, obstore no longer reads these from AWS_<OPTION> itself.
CLIENT_OPTIONS = (
    "allow_http", "allow_invalid_certificates", "connect_timeout", "http1_only", "http2_only",
    "pool_idle_timeout", "pool_max_idle_per_host", "proxy_ca_certificate", "proxy_excludes", "proxy_url",
    "read_timeout", "timeout", "user_agent",
)  # fmt: skip
ENDPOINTS = ("AWS_ENDPOINT", "AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3")
# obstore panics on a value that does not fit a URL or a header.
FORMS = {
    ENDPOINTS: (
        r"https?://([\w.-]+|\[[\da-fA-F:.]+\])(:\d{1,5})?(/[\w./~%-]*)?",
        "a URL such as https://host:9000",
    ),
    ("AWS_REGION", "AWS_DEFAULT_REGION"): (r"[\w.-]*", "a region such as us-east-1"),
    ("AWS_ACCESS_KEY_ID", "AWS_SESSION_TOKEN"): (r"[ -~]*", "one line of ASCII text"),
}


def open_bucket(url: str, timeouts: dict[str, str]) -> S3Store:
    for variables, (pattern, form) in FORMS.items():
        for variable in filter(os.environ.__contains__, variables):
            if not re.fullmatch(pattern, os.environ[variable], re.ASCII):
                raise SetupError(f"{variable} must be {form}.")
    is_http = any(os.environ.get(variable, "").startswith("http:") for variable in ENDPOINTS)
    given = {name: value for name in CLIENT_OPTIONS if (value := os.environ.get(f"AWS_{name.upper()}"))}
    options = cast("ClientConfig", {"allow_http": is_http} | timeouts | given)
    return S3Store.from_url(url, client_options=options, retry_config=RETRIES)


def check_bucket(bucket: S3Store) -> None:
    """One request shows whether the endpoint, the credentials and the bucket's name are right."""
    try:
        next(iter(bucket.list(chunk_size=1)), None)
    except (BucketError, OSError) as error:
        raise unusable(error) from None


def unusable(error: Exception) -> SetupError:
    # Of S3's reply only the code is shown, since the rest can echo the credentials.
    text = str(error)
    if code := re.search(r"<Code>(\w+)</Code>", text):
        cause = "it does not exist" if code[1] == "NoSuchBucket" else f"the store answers {code[1]}"
    else:
        cause = re.sub(r"^Generic \w+ error: |//[^/\s]*@", "", text.partition("\n")[0]).rstrip(".: ")
    return SetupError(f"The bucket of WOODLOT_STORAGE_URL and the AWS_* variables cannot be used: {cause}.")
