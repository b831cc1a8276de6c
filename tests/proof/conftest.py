import pytest
from proof.openid import OidcProvider
from proof.sample_log import SampleLog
from proof.services import Witness


@pytest.fixture
def sample_log(tmp_path):
    sample_log = SampleLog(tmp_path / "chap.db")
    sample_log.task_ids = [sample_log.pay("acct-first"), sample_log.pay("acct-second")]
    yield sample_log
    sample_log.coordinator.close()


@pytest.fixture
def witness(sample_log, tmp_path):
    with Witness(tmp_path / "witness", sample_log.get_checkpoint()["verifier_key"]) as witness:
        yield witness


@pytest.fixture(scope="session")
def provider():
    with OidcProvider() as provider:
        yield provider
