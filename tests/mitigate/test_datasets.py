"""The loaders, on generated files with the published columns and on a publisher of our own."""

import io
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pandas as pd
import pytest

from fairgauge import InputError
from fairgauge.mitigate import experiment, load_bank_account_fraud, load_folktables

BAF = (
    "fraud_bool income name_email_similarity prev_address_months_count "
    "current_address_months_count customer_age days_since_request intended_balcon_amount "
    "payment_type zip_count_4w velocity_6h velocity_24h velocity_4w bank_branch_count_8w "
    "date_of_birth_distinct_emails_4w employment_status credit_risk_score email_is_free "
    "housing_status phone_home_valid phone_mobile_valid bank_months_count has_other_cards "
    "proposed_credit_limit foreign_request source session_length_in_minutes device_os "
    "keep_alive_session device_distinct_emails_8w device_fraud_count month"
)
PUMS_CODES = (
    "RAC1P SEX COW SCHL MAR OCCP POBP RELP DIS ESP CIT MIG MIL ANC NATIVITY DEAR DEYE DREM FER GCL "
    "ESR PUBCOV PUMA POWPUMA JWTR POVPIP"
)


def applications(size=400):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.random((size, 32)).round(3), columns=BAF.split())
    for name in ("payment_type", "employment_status", "housing_status", "source", "device_os"):
        frame[name] = random.choice(["AA", "AB"], size)
    whole = {"fraud_bool": random.integers(2, size=size), "month": np.arange(size) % 8}
    return frame.assign(**whole, customer_age=10 * random.integers(1, 10, size))


def census(size=500):
    """As the Census writes it: leading zeros, and nothing where a question does not apply."""
    random = np.random.default_rng(0)
    frame = pd.DataFrame({name: random.integers(1, 4, size) for name in PUMS_CODES.split()})
    frame = frame.assign(
        RT="P", SERIALNO="2018HU0000001", ST="06", PWGTP=random.integers(9, size=size)
    )
    for name, most in {"AGEP": 90, "PINCP": 90_000, "WKHP": 60, "JWMNP": 60}.items():
        frame[name] = pd.array(random.integers(most, size=size))
    frame.loc[frame["AGEP"] < 15, ["PINCP", "WKHP", "JWMNP"]] = None
    return frame


def save(frame, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    frame.to_csv(path, index=False)


def zipped(name, frame):
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("README.pdf", "")
        archive.writestr(name, frame.to_csv(index=False))
    return content.getvalue()


def run_on(data, output):
    usual = {key: getattr(data, key) for key in ("label", "attribute", "favourable", "split")}
    return experiment(
        data.frame, **usual, methods="logistic-regression", size="test", output=output
    )


@pytest.fixture
def publisher(monkeypatch):
    """Serves `files` by path, each after a redirect."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            body = server.files.get(self.path.removeprefix("/moved"))
            moved = self.path.startswith("/moved")
            self.send_response(404 if body is None else 200 if moved else 302)
            self.send_header("location", f"/moved{self.path}")
            self.send_header("content-length", len(body) + server.lost if body and moved else 0)
            self.end_headers()
            self.wfile.write(body if body and moved else b"")

        def log_message(self, *args):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.lost, server.url = {}, 0, f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_the_acs_sample_keeps_its_splits_and_its_codes_are_categories(data):
    loaded = load_folktables(data / "acs_sample.train.parquet")
    frame = loaded.frame
    assert frame["split"].value_counts().to_dict() == {
        "train": 70_000,
        "validation": 15_000,
        "test": 15_000,
    }
    assert (loaded.label, loaded.attribute) == ("PINCP", "RAC1P")
    assert frame.query("split == 'test'")["PINCP"].sum() == 1373
    assert {*frame.select_dtypes("number")} == {"AGEP", "SCHL", "WKHP", "PINCP"}


@pytest.mark.parametrize(
    ("task", "features", "among", "positive"),
    [
        ("ACSIncome", 10, "AGEP > 16 & PINCP > 100 & WKHP > 0 & PWGTP > 0", "PINCP > 50000"),
        ("ACSEmployment", 16, "AGEP < 200", "ESR == 1"),
        ("ACSPublicCoverage", 19, "AGEP < 65 & PINCP <= 30000", "PUBCOV == 1"),
        ("ACSMobility", 21, "AGEP >= 19 & AGEP <= 34", "MIG == 1"),
        ("ACSTravelTime", 16, "AGEP > 16 & PWGTP > 0 & ESR == 1", "JWMNP > 20"),
    ],
)
def test_each_task_has_its_people_features_and_label(tmp_path, task, features, among, positive):
    save(census(), tmp_path / "2018/1-Year/psam_p06.csv")
    loaded, people = load_folktables(tmp_path, task, states="ca"), census().query(among)
    assert loaded.frame.shape == (len(people), features + 2)
    assert loaded.frame[loaded.label].tolist() == people.eval(positive).tolist()
    assert (loaded.frame["split"] == "train").mean() == pytest.approx(0.6, abs=0.02)


@pytest.mark.parametrize(
    ("year", "state", "name", "relationship"),
    [
        (2015, "TX", "ss15ptx.csv", "RELP"),
        (2018, "WY", "psam_p56.csv", "RELP"),
        (2021, "NY", "psam_p36.csv", "RELSHIPP"),
    ],
)
def test_a_census_file_is_downloaded_once(tmp_path, publisher, year, state, name, relationship):
    published = zipped(name, census().rename(columns={"RELP": relationship}))
    publisher.files[f"/{year}/1-Year/csv_p{state.lower()}.zip"] = published
    options = {"states": [state], "year": year, "download": True, "url": publisher.url}
    first = load_folktables(tmp_path, **options).frame
    publisher.files.clear()
    assert relationship in first
    assert load_folktables(tmp_path, **options).frame.equals(first)
    assert [path.name for path in (tmp_path / f"{year}/1-Year").iterdir()] == [name]


def test_the_year_without_a_survey_is_refused_before_any_download(tmp_path, publisher):
    with pytest.raises(InputError, match=r"no 1-year survey for 2020.*2019 or 2021"):
        load_folktables(tmp_path, states="CA", year=2020, download=True, url=publisher.url)


def test_folktables_feeds_an_experiment(tmp_path):
    save(census(), tmp_path / "2018/1-Year/psam_p06.csv")
    results = run_on(load_folktables(tmp_path, states="CA"), tmp_path / "out").results
    assert "Features read as numbers: AGEP, SCHL, WKHP." in results["notes"]


def test_bank_account_fraud_is_split_by_month_and_grouped_at_fifty(tmp_path, publisher):
    published = applications().assign(x1=np.arange(400) % 3, x2=np.arange(400) % 5)
    publisher.files["/Variant%20III.csv"] = zipped("Variant III.csv", published)
    loaded = load_bank_account_fraud(tmp_path, "Variant III", download=True, url=publisher.url)
    assert loaded.frame["customer_age"].eq(">=50").equals(published["customer_age"] >= 50)
    results = run_on(loaded, tmp_path / "out").results
    assert results["rows"] == {"train": 300, "validation": 50, "test": 50}
    assert {*results["features"]} == {*published} - {"fraud_bool", "customer_age", "month"}
    assert results["favourable"] == "negative"


@pytest.mark.parametrize(
    ("body", "lost", "message"),
    [
        (None, 0, "status 404"),
        (b"<html>Please sign in</html>", 0, "does not hold Base.csv"),
        (zipped("Other.csv", applications(8)), 0, "does not hold Base.csv"),
        (applications(8).to_csv().encode(), 100, "cannot be downloaded"),
    ],
    ids=["absent", "a login page", "another file", "cut short"],
)
def test_a_failed_download_leaves_nothing_behind(tmp_path, publisher, body, lost, message):
    publisher.files["/Base.csv"], publisher.lost = body, lost
    with pytest.raises(InputError, match=message):
        load_bank_account_fraud(tmp_path, download=True, url=publisher.url)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (applications().drop(columns="month"), "has no column month"),
        (applications().assign(month=9), "month must be from 0 to 7"),
        (applications().assign(fraud_bool=2), "must be 0 or 1"),
        (applications().assign(income="0,5"), "line 2: income '0,5' is not a number"),
        (applications()[:0], "there are no rows"),
    ],
)
def test_a_file_that_is_not_the_published_one_is_refused(tmp_path, frame, message):
    save(frame, tmp_path / "Base.csv")
    with pytest.raises(InputError, match=message):
        load_bank_account_fraud(tmp_path)


def test_nothing_is_downloaded_unasked(tmp_path, publisher):
    publisher.files["/Base.csv"] = applications().to_csv().encode()
    with pytest.raises(InputError, match="pass download=True"):
        load_bank_account_fraud(tmp_path, url=publisher.url)
    with pytest.raises(InputError, match=r"psam_p06\.csv: no such file"):
        load_folktables(tmp_path, states="CA", url=publisher.url)
    assert len(load_bank_account_fraud(tmp_path, download=True, url=publisher.url).frame) == 400
