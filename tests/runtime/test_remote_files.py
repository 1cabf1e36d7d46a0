import pickle
import socket

import pytest
from kedro.io import Version

from plancast.errors import PlancastError
from plancast.runtime.stored import Stored

JSON = {"type": "json.JSONDataset"}


def test_a_dataset_on_an_asynchronous_driver_works_after_a_journey_to_a_worker(tmp_path):
    dataset = Stored(f"asyncwrapper::file://{tmp_path}/a.json", Version(None, "1"), JSON)
    pickle.loads(pickle.dumps(dataset)).save({"n": 1})
    assert dataset.load() == {"n": 1}
    dataset.discard()
    assert not list(dataset.manifests())


def test_an_unknown_driver_or_a_dead_store_is_explained_without_its_password():
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        place = f"127.0.0.1:{deaf.getsockname()[1]}"
        for scheme in ("ftp", "unheard"):
            with pytest.raises(PlancastError, match=f"catalog at {scheme}://{place}:") as refusal:
                Stored(f"{scheme}://me:hunter2@{place}/a.json", Version(None, None), JSON)
            assert "hunter2" not in str(refusal.value)
