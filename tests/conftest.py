import functools
import os
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path

import pytest
import typer.main
from hypothesis import HealthCheck, settings

pytest.register_assert_rewrite("support")

from support import scheduling  # noqa: E402
from support.brokers import Broker, Brokers  # noqa: E402
from support.cluster import Cluster  # noqa: E402
from support.databases import KINDS, MariaDb, UserDatabase  # noqa: E402
from support.object_store import Bucket, Seaweed  # noqa: E402
from support.project import Project  # noqa: E402
from support.servers import Hook, Postgres, Service  # noqa: E402

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# Typer builds every command anew for each call, which takes longer than most commands do here.
typer.main.get_command = functools.cache(typer.main.get_command)


# The packages of fairgauge's extras.
MITIGATE = ("fairlearn", "imblearn", "lightgbm", "optuna", "shap")
OPTIONAL = ("botocore", "confluent_kafka", "psycopg", "pyspark", *MITIGATE)
SERVER_FIXTURES = {"browser", "cluster", "kafka", "mariadb", "owned", "postgres", "s3"}


class Module(pytest.Module):
    """Outside CI, a file of tests skips if it needs an optional package that is missing."""

    def collect(self):
        if os.environ.get("CI"):
            return super().collect()
        if self.path.parent.name == "mitigate" and not all(map(find_spec, MITIGATE)):
            pytest.skip("the mitigate extra is not installed")
        try:
            return super().collect()
        except self.CollectError as error:
            if (missing := getattr(error.__cause__, "name", None)) in OPTIONAL:
                pytest.skip(f"{missing} is not installed")
            raise


def pytest_pycollect_makemodule(module_path, parent):
    return Module.from_parent(parent, path=module_path)


def pytest_itemcollected(item):
    params = item.callspec.params if hasattr(item, "callspec") else {}
    if SERVER_FIXTURES & {*item.fixturenames, params.get("new_store"), params.get("database")}:
        item.add_marker("server")
    item.add_marker(pytest.mark.xdist_group(scheduling.group(item)))


def pytest_collection_modifyitems(items):
    items.sort(key=scheduling.turn)


def pytest_addoption(parser):
    parser.addoption("--regenerate", action="store_true", help="rewrite generated files")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"nothing may skip in CI: {report.longrepr}"
    return report


@pytest.fixture(scope="session", autouse=True)
def _state_folder(tmp_path_factory):
    """`send --topic` remembers files there."""
    os.environ["XDG_STATE_HOME"] = str(tmp_path_factory.mktemp("state"))


@pytest.fixture(scope="session")
def data():
    if not os.environ.get("FAIRGAUGE_TEST_DATA"):
        pytest.skip("FAIRGAUGE_TEST_DATA does not name the folder of public data")
    return Path(os.environ["FAIRGAUGE_TEST_DATA"])


@pytest.fixture(scope="session")
def root():
    return Path(__file__).parents[1]


@pytest.fixture
def golden(request):
    def check(path, text):
        if request.config.getoption("--regenerate"):
            path.write_text(text)
        assert path.read_text() == text, f"{path.name} is out of date: run `make regenerate`"

    return check


@pytest.fixture(scope="session")
def postgres():
    server = Postgres(fsync=False)
    yield server.start()
    server.kill()


@pytest.fixture(scope="session")
def seaweed(tmp_path_factory):
    with ExitStack() as stack:
        server = Seaweed(tmp_path_factory.mktemp("seaweed"))
        stack.callback(server.kill)
        yield server.start()


@pytest.fixture
def s3(seaweed, monkeypatch):
    """An empty folder on a real S3 server, at which the AWS variables of the environment point."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name, value in seaweed.environment.items():
        monkeypatch.setenv(name, value)
    return Bucket(seaweed)


@pytest.fixture(scope="session")
def mariadb():
    server = MariaDb()
    yield server.start()
    server.kill()


@pytest.fixture
def database(request, tmp_path):
    """A user's own database: SQLite, or each kind in a test that is marked `each_database`."""
    kind, url = getattr(request, "param", "sqlite"), f"sqlite:///{tmp_path / 'warehouse.db'}"
    if kind == "postgres":
        url = request.getfixturevalue("postgres").new_store()
    elif kind == "mariadb":
        url = request.getfixturevalue("mariadb").new_database()
    database = UserDatabase(kind, url)
    yield database
    database.kill()


def pytest_generate_tests(metafunc):
    """Tests marked `each_store` or `each_client` are the contract that both must meet."""
    if (
        metafunc.definition.get_closest_marker("each_store")
        and "new_store" in metafunc.fixturenames
    ):
        metafunc.parametrize("new_store", ["sqlite", "postgres"], indirect=True)
    if metafunc.definition.get_closest_marker("each_database"):
        metafunc.parametrize("database", KINDS, indirect=True)
    if metafunc.definition.get_closest_marker("each_client"):
        metafunc.parametrize("kafka_client", ["kafka-python", "librdkafka"], indirect=True)


@pytest.fixture
def new_store(request):
    if getattr(request, "param", None) == "postgres":
        return request.getfixturevalue("postgres").new_store
    return lambda: "sqlite:///fairgauge.db"


@pytest.fixture
def project(tmp_path, new_store):
    project = Project(tmp_path, new_store())
    yield project
    project.restart()


@pytest.fixture
def owned():
    """Ends the servers that are handed to it when the test does."""
    servers = []
    yield lambda server: servers.append(server) or server
    for server in reversed(servers):
        server.kill()


@pytest.fixture
def hook(owned):
    return owned(Hook())


@pytest.fixture
def service(project, owned):
    """The real process, not yet started."""
    return owned(Service(project))


@pytest.fixture
def hartford(project, data):
    """Loads the Hartford traffic stops as the model `stops`, and gives the command's counts."""
    model = {
        "favourable": "negative",
        "bucket": "1d",
        "fields": {
            "id": "raw_row_number",
            "time": "date",
            "decision": "search_conducted",
            "label": "contraband_found",
        },
        "attributes": {
            "race": {"field": "subject_race"},
            "age": {"field": "subject_age", "bins": [25]},
        },
    }
    project.configure(models={"stops": model})
    return project.run("ingest", data / "hartford_stops.csv", "--format", "json").json


@pytest.fixture
def broker(tmp_path, owned):
    """A broker of the test's own, not yet started."""
    return owned(Broker(tmp_path))


@pytest.fixture(scope="session")
def kafka(tmp_path_factory):
    """One broker for all tests that do it no harm. Each has its own topics and group."""
    with ExitStack() as stack:
        brokers = Brokers(tmp_path_factory.mktemp("kafka"), 1)
        stack.callback(brokers.kill)
        yield brokers.start()


@pytest.fixture
def kafka_client(request):
    name = getattr(request, "param", "kafka-python")
    if name == "librdkafka":
        pytest.importorskip("confluent_kafka")
    return name


@pytest.fixture
def cluster(kafka, kafka_client):
    return Cluster(kafka.address(), kafka_client)
