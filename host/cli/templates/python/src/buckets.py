"""A bucket's life in plain S3, with the mark of ownership kept as a tag."""

from collections.abc import Callable
from xml.etree.ElementTree import Element
from xml.sax.saxutils import escape

from wit_world.imports import bucketwright_driver_types as wit

from client import Client, xml
from errors import Failure, Tolerating

MARK = "bucketwright.io/mark"
NAMESPACE = "http://s3.amazonaws.com/doc/2006-03-01/"


def _leaves(**fields: str) -> str:
    return "".join(f"<{name}>{escape(text, {'\r': '&#13;'})}</{name}>" for name, text in fields.items())


def _text(element: Element, name: str) -> str:
    return element.findtext(f"{{*}}{name}", "")


class Bucket:
    def __init__(self, client: Client, wanted: wit.Bucket) -> None:
        self.client, self.wanted, self.name = client, wanted, wanted.id or wanted.name

    def get(self) -> wit.Presence:
        tags = self._tags()
        if tags is None:
            return wit.Presence_Absent()
        if MARK not in tags:
            return wit.Presence_Unmarked(self._info())
        return wit.Presence_Ours(self._info()) if tags[MARK] == self.wanted.mark else wit.Presence_Foreign(self._info())

    def create(self) -> wit.BucketInfo:
        if self.wanted.title is not wit.Title.ADOPTED and self._tags() is None:
            self.client.s3("PUT", self.name)
            tags = {}
        else:
            tags = self.require_ours()
        if tags.get(MARK) != self.wanted.mark:
            tags[MARK] = self.wanted.mark
            body = "".join(f"<Tag>{_leaves(Key=key, Value=value)}</Tag>" for key, value in tags.items())
            document = f'<Tagging xmlns="{NAMESPACE}"><TagSet>{body}</TagSet></Tagging>'
            self.client.s3("PUT", self.name, {"tagging": ""}, document.encode())
        return self._info()

    def delete(self, purge: bool, has_time: Callable[[], bool]) -> wit.Deletion:
        with Tolerating("NoSuchBucket"):
            self.require_ours()
            while True:
                # What was removed drops out of the listing, so the first page is always the next one.
                versions, uploads = self._contents()
                if not versions and not uploads:
                    break
                if not purge:
                    raise Failure(wit.ErrorKind_NotEmpty(), "BucketNotEmpty", f"empty the bucket {self.name} first")
                self._remove(versions, uploads, has_time)
                if not has_time():
                    return wit.Deletion.IN_PROGRESS
            self.client.s3("DELETE", self.name)
            return wit.Deletion.DONE
        # One read may lag behind a create, and the bucket would then be left with no record.
        return wit.Deletion.DONE if self._tags() is None else wit.Deletion.IN_PROGRESS

    def require_ours(self) -> dict[str, str]:
        """Returns the tags if the title covers the bucket. That it exists proves nothing."""
        tags, title = self._tags(), self.wanted.title
        if tags is None:
            raise Failure(wit.ErrorKind_NotFound(), "NoSuchBucket", f"the store has no bucket {self.name}")
        if title is wit.Title.ADOPTED or tags.get(MARK) == self.wanted.mark:
            return tags
        if title is wit.Title.RESERVED and MARK not in tags and not any(self._contents()):
            return tags
        message = f"the bucket {self.name} is someone else's; choose another name, or have an admin adopt it"
        raise Failure(wit.ErrorKind_Conflict(), "BucketNotOurs", message)

    def _info(self) -> wit.BucketInfo:
        details = {
            "s3.endpoint": self.client.public_endpoint,
            "s3.region": self.client.region,
            "s3.bucket": self.name,
            "s3.addressingStyle": "path",
        }
        return wit.BucketInfo(id=self.name, state=[], details=list(details.items()))

    def _tags(self) -> dict[str, str] | None:
        """None if the bucket is absent."""
        with Tolerating("NoSuchBucket"):
            with Tolerating("NoSuchTagSet"):
                tags = xml(self.client.s3("GET", self.name, {"tagging": ""})).iterfind(".//{*}Tag")
                return {_text(tag, "Key"): _text(tag, "Value") for tag in tags}
            # MinIO says that of a missing bucket too.
            self.client.s3("GET", self.name, {"list-type": "2", "max-keys": "1"})
            return {}
        return None

    def _contents(self) -> tuple[list[Element], list[Element]]:
        versions = xml(self.client.s3("GET", self.name, {"versions": ""}))
        # Some releases of MinIO list every bucket's uploads, unless they are asked for one key's.
        uploads = [upload for upload in self._uploads() if self._uploads(prefix=_text(upload, "Key"))]
        return versions.findall("{*}Version") + versions.findall("{*}DeleteMarker"), uploads

    def _uploads(self, **query: str) -> list[Element]:
        return xml(self.client.s3("GET", self.name, {"uploads": ""} | query)).findall("{*}Upload")

    def _remove(self, versions: list[Element], uploads: list[Element], has_time: Callable[[], bool]) -> None:
        if versions:
            named = (_leaves(Key=_text(entry, "Key"), VersionId=_text(entry, "VersionId")) for entry in versions)
            document = f'<Delete xmlns="{NAMESPACE}">{"".join(f"<Object>{one}</Object>" for one in named)}</Delete>'
            refusal = xml(self.client.s3("POST", self.name, {"delete": ""}, document.encode())).find("{*}Error")
            if refusal is not None:
                message = f"the store would not remove {_text(refusal, 'Key')!r}: {_text(refusal, 'Code')}"
                raise Failure(wit.ErrorKind_Retry(), "PurgeRefused", message)
        for upload in uploads:
            if not has_time():
                return
            with Tolerating("NoSuchUpload"):
                self.client.s3("DELETE", f"{self.name}/{_text(upload, 'Key')}", {"uploadId": _text(upload, "UploadId")})
