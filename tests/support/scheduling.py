"""Which tests share a process under `--dist loadgroup`, and which start first."""

# Each process that needs one of these starts its own, and has to warm it up.
_COSTLY_FIXTURES = ("spark", "browser")
# Its tests mostly wait for brokers. In one process, they leave the cores to the others.
_WAITING_FOLDER = "kafka"
_LARGE_GROUPS = (*_COSTLY_FIXTURES, _WAITING_FOLDER)
# These hold the longest tests. If one started last, the other processes would wait for it.
_SLOW_FOLDERS = ("deploy", "spark", "features", "demo", "mitigate", "service", "sources", "store")


def group(test):
    """The name of the test's group. Most groups are a file, which may have fixtures of its own."""
    for fixture in _COSTLY_FIXTURES:
        if fixture in test.fixturenames:
            return fixture
    # A broker that has been started takes processor time until its process has run every test.
    if test.path.parent.name == _WAITING_FOLDER or "kafka" in test.fixturenames:
        return _WAITING_FOLDER
    return test.nodeid.partition("::")[0]


def turn(test):
    """A key that sorts the large groups first, and then the slow folders."""
    if (name := group(test)) in _LARGE_GROUPS:
        return 0, _LARGE_GROUPS.index(name)
    if (folder := test.path.parent.name) in _SLOW_FOLDERS:
        return 1, _SLOW_FOLDERS.index(folder)
    return 2, 0
