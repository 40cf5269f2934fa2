"""Requests signed with the admin's key, and what their failures mean to the host."""

import base64
import hashlib
import hmac
import re
from datetime import UTC, datetime
from urllib.parse import quote, urlencode, urlsplit
from xml.etree import ElementTree

from wit_world.imports import bucketwright_driver_types as wit
from wit_world.imports import host

from errors import Failure
from transport import NoReply, Reply, exchange


class Client:
    def __init__(self, ctx: host.Context) -> None:
        # The host has made sure that required inputs are there.
        self.endpoint = (ctx.config("endpoint") or "").rstrip("/")
        self.public_endpoint = (ctx.config("publicEndpoint") or self.endpoint).rstrip("/")
        self.region = ctx.config("region") or "us-east-1"
        self.key_id = ctx.secret("accessKeyId") or ""
        self.secret = ctx.secret("secretAccessKey") or ""
        if not self.endpoint.startswith(("http://", "https://")):
            raise Failure(wit.ErrorKind_NeedsChange(), "InvalidConfig", "start the endpoint with http:// or https://")

    def s3(self, method: str, path: str, query: dict[str, str] | None = None, body: bytes = b"") -> Reply:
        url = f"{self.endpoint}/{quote(path)}?{urlencode(sorted((query or {}).items()), quote_via=quote)}"
        headers = {"content-md5": base64.b64encode(hashlib.md5(body).digest()).decode()} if body else {}
        headers = self._signed("s3", method, url, headers, body)
        return _checked(f"{method} /{path}", method, url, headers, body, changes=method not in ("GET", "HEAD"))

    def iam(self, action: str, **parameters: str) -> ElementTree.Element:
        url, body = f"{self.endpoint}/", urlencode({"Action": action, "Version": "2010-05-08"} | parameters).encode()
        headers = self._signed("iam", "POST", url, {"content-type": "application/x-www-form-urlencoded"}, body)
        return xml(_checked(action, "POST", url, headers, body, changes=not action.startswith(("Get", "List"))))

    def _signed(self, service: str, method: str, url: str, headers: dict[str, str], body: bytes) -> dict[str, str]:
        """Adds AWS Signature Version 4."""
        parts, now = urlsplit(url), datetime.now(UTC).strftime("%Y%m%dT%H%M%SZ")
        digest = hashlib.sha256(body).hexdigest()
        headers = headers | {"x-amz-date": now, "x-amz-content-sha256": digest}
        covered = sorted((headers | {"host": parts.netloc}).items())
        names = ";".join(name for name, _ in covered)
        lines = [method, parts.path, parts.query, *(f"{name}:{value}" for name, value in covered), "", names, digest]
        scope = f"{now[:8]}/{self.region}/{service}/aws4_request"
        statement = f"AWS4-HMAC-SHA256\n{now}\n{scope}\n{hashlib.sha256('\n'.join(lines).encode()).hexdigest()}"
        key = f"AWS4{self.secret}".encode()
        for part in [*scope.split("/"), statement]:
            key = hmac.digest(key, part.encode(), "sha256")
        proof = f"Credential={self.key_id}/{scope}, SignedHeaders={names}, Signature={key.hex()}"
        return headers | {"authorization": f"AWS4-HMAC-SHA256 {proof}"}


def xml(reply: Reply) -> ElementTree.Element:
    try:
        return ElementTree.fromstring(reply.body)
    except ElementTree.ParseError as error:
        raise Failure(wit.ErrorKind_Retry(), "UnexpectedReply", f"the store's reply is not XML: {error}") from None


def _checked(label: str, method: str, url: str, headers: dict[str, str], body: bytes, *, changes: bool) -> Reply:
    try:
        reply = exchange(method, url, headers, body)
    except NoReply as lost:
        may_land = changes and lost.may_have_arrived
        raise Failure(wit.ErrorKind_Retry(), "NoReply", f"{label} failed: {lost}", may_land=may_land) from None
    if reply.status // 100 == 2:
        if reply.body.lstrip().lower().startswith((b"<html", b"<!doctype html")):
            message = f"{label} was answered with a web page, so by a gateway and not by the store"
            raise Failure(wit.ErrorKind_Retry(), "UnexpectedReply", message, may_land=changes)
        # Leave this out if your store sends no request id.
        if not reply.body and not {"x-amz-request-id", "x-amzn-requestid"} & reply.headers.keys():
            message = f"{label} got an empty answer with no request id, so from a gateway and not from the store"
            raise Failure(wit.ErrorKind_Retry(), "UnexpectedReply", message, may_land=changes)
        return reply
    # Without the store's own code the reason is the status, so a proxy's 404 never counts as "no such bucket".
    code = re.search(rb'(?:<Code>|"Code": ?")(\w+)', reply.body)
    reason = code[1].decode() if code else f"Http{reply.status}"
    message = f"{label} was answered with {reply.status} {reason}"
    raise Failure(_kind(reply.status, reason), reason, message, may_land=changes and reply.status >= 500)


def _kind(status: int, reason: str) -> wit.ErrorKind:
    if status == 429 or reason in ("SlowDown", "Throttling"):
        return wit.ErrorKind_RetryAfter(5)
    if reason == "BucketAlreadyExists":
        return wit.ErrorKind_Conflict()
    if reason == "BucketNotEmpty":
        return wit.ErrorKind_NotEmpty()
    if status >= 500 or status in (404, 408, 409):
        return wit.ErrorKind_Retry()
    return wit.ErrorKind_NeedsChange()
