"""The page on Spark works as it is written."""

from contextlib import nullcontext

from fairgauge.spark import session
from support.manual import Reader
from support.project import run


def test_the_job_and_the_python_functions_count_the_sample_once(spark, tmp_path, monkeypatch):
    # The command would stop the session, which the other tests share.
    monkeypatch.setattr(session, "open_session", lambda master: nullcontext(spark))
    # The shared session's Java was started in another folder, where it would look for the file.
    reader = Reader(tmp_path, {"decisions.csv": str(tmp_path / "decisions.csv")})
    reader.follow("docs/spark.md")
    assert reader.names["result"].groups["size"].sum() == 3360
    assert reader.names["decisions"].sparkSession is spark
    assert "3,360 counted" in run("status", "--config", tmp_path / "fairgauge.yaml").out
