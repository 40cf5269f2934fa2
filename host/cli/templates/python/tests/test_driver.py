"""The driver's calls, against a scripted store."""

from unittest import TestCase, mock

from componentize_py_types import Err
from wit_world.imports import bucketwright_driver_types as wit

from app import Provisioner
from transport import Reply

BUCKET = wit.Bucket("photos", "ours", wit.Title.MARKED, None, [], [])
THEIRS = b"<Tagging><TagSet><Tag><Key>bucketwright.io/mark</Key><Value>theirs</Value></Tag></TagSet></Tagging>"


class DeleteBucket(TestCase):
    def failure(self, *replies: Reply) -> wit.Error:
        context = mock.Mock(config={"endpoint": "http://store"}.get, secret=str, remaining_milliseconds=lambda: 30_000)
        with mock.patch("client.exchange", side_effect=replies), self.assertRaises(Err) as raised:
            Provisioner().delete_bucket(context, BUCKET, True)
        return raised.exception.value

    def test_another_claims_bucket_is_a_conflict(self) -> None:
        self.assertEqual(self.failure(Reply(200, {}, THEIRS)).kind, wit.ErrorKind_Conflict())

    def test_a_gateways_404_does_not_count_as_deleted(self) -> None:
        self.assertEqual(self.failure(Reply(404, {}, b"no such route")).reason, "Http404")
