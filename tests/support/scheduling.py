"""Which tests share a process under `--dist loadgroup`, and which start first."""

# A process starts each of these once, so one process takes all the tests that use it.
_COSTLY_FIXTURES = ("spark", "kafka", "browser")
# These hold the longest tests. If one started last, the other processes would wait for it.
_SLOW_FOLDERS = ("deploy", "kafka", "spark", "features", "demo", "mitigate", "service", "store")


def group(test):
    """The costly fixture that the test uses, or else its file, which may have fixtures too."""
    for fixture in _COSTLY_FIXTURES:
        if fixture in test.fixturenames:
            return fixture
    return test.nodeid.partition("::")[0]


def turn(test):
    """A key that sorts the costly fixtures' groups first, and then the slow folders."""
    if (name := group(test)) in _COSTLY_FIXTURES:
        return 0, _COSTLY_FIXTURES.index(name)
    if (folder := test.path.parent.name) in _SLOW_FOLDERS:
        return 1, _SLOW_FOLDERS.index(folder)
    return 2, 0
