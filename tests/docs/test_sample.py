"""Makes examples/decisions.csv, the made-up log that the manual's examples read."""

import random
from datetime import datetime, timedelta

_START, _GAP_OPENS = datetime.fromisoformat("2026-03-01"), datetime.fromisoformat("2026-03-15")
_APPLICANTS_A_DAY, _DAYS = 120, 28


def _applicant(number, draw):
    """From the 15th, the model marks down women who come through an agency. The candidate model
    marks them down from the start."""
    time = _START + timedelta(days=number / _APPLICANTS_A_DAY)
    sex = "Female" if draw() < 0.45 else "Male"
    race = "Black" if draw() < 0.35 else "White"
    channel = "agency" if draw() < 0.6 else "direct"
    merit = (draw() + draw()) / 2
    label = int(merit + 0.3 * (draw() - 0.5) > 0.5)
    marked_down = 0.5 * merit if (sex, channel) == ("Female", "agency") else merit
    score = marked_down if time >= _GAP_OPENS else merit
    return (
        f"a-{number},{time:%Y-%m-%dT%H:%MZ},p-{number},{sex},{race},{channel},"
        f"{score:.2f},{marked_down:.2f},{label}\n"
    )


def test_the_sample_log_is_current(root, golden):
    # Python promises the same numbers from `random()` in every release, and NumPy does not.
    draw = random.Random(1).random
    rows = [_applicant(number, draw) for number in range(_APPLICANTS_A_DAY * _DAYS)]
    header = "id,time,subject,sex,race,channel,score,candidate,label\n"
    golden(root / "examples" / "decisions.csv", header + "".join(rows))
