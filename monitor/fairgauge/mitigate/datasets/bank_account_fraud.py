"""Feedzai's Bank Account Fraud suite (Jesus and others, 2022)."""

from pathlib import Path
from urllib.parse import quote as escape

import numpy as np

from fairgauge.base.errors import InputError
from fairgauge.mitigate.datasets.base import DataSet, labels, read_columns
from fairgauge.mitigate.datasets.download import fetch
from fairgauge.mitigate.methods.inputs import check_choice
from fairgauge.read.tables.arguments import AnyPath

_KAGGLE = (
    "https://www.kaggle.com/api/v1/datasets/download/"
    "sgpjesus/bank-account-fraud-dataset-neurips-2022"
)
_VARIANTS = ("Base", *(f"Variant {number}" for number in ("I", "II", "III", "IV", "V")))
_LABEL, _AGE, _MONTH = "fraud_bool", "customer_age", "month"
_CATEGORIES = ("payment_type", "employment_status", "housing_status", "source", "device_os")
_NUMBERS = (
    "income", "name_email_similarity", "prev_address_months_count", "current_address_months_count",
    "days_since_request", "intended_balcon_amount", "zip_count_4w", "velocity_6h", "velocity_24h",
    "velocity_4w", "bank_branch_count_8w", "date_of_birth_distinct_emails_4w", "credit_risk_score",
    "email_is_free", "phone_home_valid", "phone_mobile_valid", "bank_months_count",
    "has_other_cards", "proposed_credit_limit", "foreign_request", "session_length_in_minutes",
    "keep_alive_session", "device_distinct_emails_8w", "device_fraud_count",
)  # fmt: skip
_IN_SOME_VARIANTS = ("x1", "x2")
_PARTS = {**dict.fromkeys(range(6), "train"), 6: "validation", 7: "test"}


def load_bank_account_fraud(
    folder: AnyPath, variant: str = "Base", *, download: bool = False, url: str = _KAGGLE
) -> DataSet:
    """Read `folder/<variant>.csv` or `.parquet`. With `download`, fetch it first if it is absent.

    The attribute is `customer_age`, as `<50` or `>=50`. Months 0 to 5 train, 6 validates and 7
    tests.
    """
    check_choice("the variant", variant, _VARIANTS)
    columns = [_LABEL, _AGE, _MONTH, *_NUMBERS, *_CATEGORIES]
    paths = [Path(folder, f"{variant}.{ending}") for ending in ("csv", "parquet")]
    path = next(filter(Path.exists, paths), paths[0])
    if not path.exists():
        if not download:
            raise InputError(f"{path}: no such file; put it there, or pass download=True")
        fetch(f"{url.rstrip('/')}/{escape(path.name)}", path, columns)
    frame = read_columns(path, columns, _IN_SOME_VARIANTS, _CATEGORIES)
    frame["split"] = frame.pop(_MONTH).map(_PARTS)
    if frame["split"].isna().any():
        raise InputError(f"{path}: {_MONTH} must be from 0 to 7 in every row")
    frame[_LABEL] = labels(path, frame[_LABEL])
    frame[_AGE] = np.select([frame[_AGE] < 50, frame[_AGE] >= 50], ["<50", ">=50"], "")
    frame = frame.astype(dict.fromkeys((*_CATEGORIES, _AGE, "split"), "category"))
    return DataSet(frame, _LABEL, _AGE, "negative")
