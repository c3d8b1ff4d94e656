"""A table of decisions that a test writes to, and a poller on the test's own clock."""

from collections import Counter
from datetime import UTC, datetime

from fairgauge.sources.sql.poller import SqlPoller
from support.project import NOW

MODEL = {"favourable": "positive", "attributes": ["sex"]}


def stamp(seconds):
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%d %H:%M:%S.%f")


def row(number, written=NOW - 3600, **columns):
    """A decision. Women and men alternate, and a third are positive."""
    usual = {
        "id": f"d{number}",
        "time": stamp(NOW - 7200),
        "decision": int(number % 3 == 0),
        "sex": "FM"[number % 2],
        "label": None,
        "updated_at": stamp(written + number / 1000),
    }
    return usual | columns


def counted(project, model=None):
    """The stored decisions, by sex, decision and label."""
    tally = Counter()
    for group in project.groups("sex", model=model):
        for decision, size, zeros, ones in (
            (0, group["size"] - group["selected"], group["tn"], group["fn"]),
            (1, group["selected"], group["fp"], group["tp"]),
        ):
            for label, n in ((0, zeros), (1, ones), (None, size - zeros - ones)):
                tally[group["group"]["sex"], decision, label] = n
    return +tally


class PolledTable:
    """The table `decisions` as the source of the same name."""

    def __init__(self, project, database):
        self.project, self.database, self._poller = project, database, None
        self.create()
        self.configure()

    def create(self, **types):
        time = self.database.time_type
        usual = {"id": "varchar(40)", "time": time, "decision": "int", "sex": "varchar(9)"}
        types = usual | {"label": "int", "updated_at": time} | types
        self.database.execute("drop table if exists decisions")
        columns = ", ".join(f"{name} {kind}" for name, kind in types.items())
        self.database.execute(f"create table decisions ({columns})")

    def configure(self, models=None, others=(), **keys):
        source = {"name": "decisions", "sql": self.database.url, "cursor": "updated_at"} | keys
        if "query" not in keys:
            source.setdefault("table", "decisions")
        others = [{"sql": self.database.url} | other for other in others]
        self.project.configure(models=models or {"hiring": MODEL}, sources=[source, *others])
        self.restart()

    def restart(self):
        if self._poller:
            self._poller.close()
        self._poller = None

    def new_poller(self, index=0):
        workspace = self.project.workspace
        return SqlPoller(workspace.config.sources[index], workspace, lambda: self.project.now)

    @property
    def poller(self):
        self._poller = self._poller or self.new_poller()
        return self._poller

    def insert(self, rows, connection=None):
        self.database.insert("decisions", rows, connection)

    def update(self, where, rises=True, **columns):
        if rises:
            columns["updated_at"] = stamp(self.project.now)
        changes = ", ".join(f"{name} = :{name}" for name in columns)
        self.database.execute(f"update decisions set {changes} where {where}", columns)

    def poll(self, after=60):
        """Let some time pass and poll. Returns the last progress."""
        self.project.now += after
        return [*self.poller.poll()][-1]

    def recount(self):
        return self.poll(after=1000)

    def reconcile(self):
        return self.poll(after=86_400)

    def ledger(self, model="hiring"):
        """The ledger's entries that are not 0, without `arrived`."""
        ledger = self.project.store.ledgers.by_model(self.project.now)[model]
        names = ("counted", "repeats", "waiting", "lost")
        return {name: getattr(ledger, name) for name in names if getattr(ledger, name)}

    def rejections(self):
        return [
            reason for (reason,) in self.project.store.database.rows("SELECT reason FROM rejected")
        ]

    def held(self):
        """The table's own rows, as `counted` gives the store's."""
        return Counter(self.database.execute("select sex, decision, label from decisions"))

    def is_exact(self):
        assert counted(self.project) == self.held()
        return True
