"""What `init` writes for `favourable`: what it is given or told, and never a guess."""

from collections.abc import Iterator, Sequence

from fairgauge.base.errors import InputError, quote, suggest
from fairgauge.base.groups import fold, spell
from fairgauge.measure.protocol import Unstated
from fairgauge.policy.evaluate.unstated import line_to_add, open_question
from fairgauge.read.decision_words import is_lenient, sense_of
from fairgauge.workspace.drafting.draft import Ask, Draft
from fairgauge.workspace.drafting.words import decision_coding, may_flag, yes_is_lenient

_SIDES = ("positive", "negative")
_WAYS = ("higher", "lower")


def draft_directions(drafts: Sequence[Draft], option: Sequence[str], ask: Ask) -> None:
    """Give the drafts their directions, and a line to check for each that stays open.

    Each text of the option is `WORD`, `MODEL=WORD`, `VALUE=WAY` or `MODEL.VALUE=WAY`.
    """
    by_name = {draft.name: draft for draft in drafts}
    plain: list[str] = []
    named: dict[str, list[str]] = {name: [] for name in by_name}
    for text in option:
        model = None
        for word in (part.strip() for part in text.split(",")):
            model, word = _model_and_word(word, by_name, model)
            (plain if model is None else named[model]).append(word)
    if len(drafts) == 1:
        plain, named = [], {drafts[0].name: plain + named[drafts[0].name]}
    values = {name: None for draft in drafts for name in draft.settings.get("values", ())}
    for word in plain:
        if fold(word) in _WAYS and len(values) > 1:  # People want a lower rate, but a higher limit.
            raise InputError(
                f"--favourable {word}: the models have the values {', '.join(values)}; say which "
                f"way is better for each, as in {next(iter(values))}={word}"
            )
        if not any(_is_about(word, draft) for draft in drafts):
            raise InputError(
                f"--favourable {quote(word)} fits none of the models; write MODEL=WHAT, as in "
                f"{drafts[0].name}={_choices(drafts[0])[0]}"
            )
    for draft in drafts:
        _state(draft, [word for word in plain if _is_about(word, draft)], is_named=False)
        _state(draft, named[draft.name], is_named=True)
        _ask_for_the_rest(draft, ask)
        draft.to_check[:0] = [_reminder(draft, unstated) for unstated in _unstated(draft)]


def _model_and_word(
    word: str, drafts: dict[str, Draft], previous: str | None
) -> tuple[str | None, str]:
    """The model that a word is for. After a comma, that is the model of the word before."""
    prefix, _, rest = (part.strip() for part in word.rpartition("="))
    model, _, value = prefix.rpartition(".")
    if prefix in drafts:
        return prefix, rest
    if model in drafts:
        return model, f"{value}={rest}"
    values = [name for draft in drafts.values() for name in draft.settings.get("values", ())]
    if prefix and prefix not in values:
        fix = suggest(prefix, [*drafts, *values])
        raise InputError(f"--favourable {word}: {quote(prefix)} is no model and no value; {fix}")
    return previous, word


def _choices(draft: Draft) -> list[str]:
    if not draft.decides:
        return [*_WAYS]
    return draft.decisions or [*_SIDES]


def _decision_named(word: str, draft: Draft) -> str | None:
    return next((each for each in draft.decisions if fold(each) == fold(spell(word))), None)


def _is_about(word: str, draft: Draft) -> bool:
    """Whether a word that names no model can be meant for this one, among several."""
    value, _, way = word.rpartition("=")
    if fold(way) in _WAYS:
        return value in draft.settings.get("values", ()) if value else "values" in draft.settings
    if _decision_named(word, draft) or _classes_of_side(word, draft):
        return True
    if fold(word) not in _SIDES or not draft.decides or draft.settings.keys() & {"classes", "rank"}:
        return False
    if draft.decisions or _side_by_column(draft):
        return _side_is_clear(fold(word), draft)
    # One `positive` for a whole table is seldom meant for its fraud flags too.
    return fold(word) == "negative" or not may_flag(draft.name, draft.columns.get("decision", ""))


def _classes_of_side(word: str, draft: Draft) -> list[str]:
    """The classes that a side stands for beyond doubt: approve, of approve, refer and deny."""
    coding = decision_coding(draft.name, draft.settings.get("classes", ())) or {}
    classes = coding.get(fold(word), [])
    return classes if all(map(is_lenient, classes)) else []


def _side_by_column(draft: Draft) -> str | None:
    """The side that lets people through, for a plain yes or no whose column's name tells."""
    if draft.decisions or (is_yes := yes_is_lenient(draft.columns.get("decision", ""))) is None:
        return None
    return "positive" if is_yes else "negative"


def _side_is_clear(side: str, draft: Draft) -> bool:
    """Whether a side can be taken at its word: `positive` cannot, where that is a flag."""
    if lenient_side := _side_by_column(draft):
        return side == lenient_side
    words = draft.settings.get("decision_values", {}).get(side, ())
    return all(is_lenient(word) or not sense_of(word) for word in words)


def _state(draft: Draft, words: Sequence[str], is_named: bool) -> None:
    """Write some words into a draft. `is_named` is whether they were given for this model."""
    sides: set[str] = set()
    wanted: list[str] = []
    ways: list[str] = []
    for word in words:
        if decision := _decision_named(word, draft):
            wanted.append(decision)
        elif classes := _classes_of_side(word, draft):
            wanted += classes
        elif fold(word.rpartition("=")[2]) in _WAYS:
            ways.append(word)
        elif fold(word) in _SIDES and "classes" not in draft.settings:
            sides.add(fold(word))
        else:
            what = "one of the classes" if "classes" in draft.settings else "a decision"
            raise InputError(
                f"--favourable {quote(word)} is not {what} of model {draft.name}, nor higher or "
                f"lower for a value; {suggest(word, _choices(draft))}"
            )
    if len(sides) > 1:
        raise InputError(
            "--favourable takes positive or negative, not both"
            + ("" if is_named else f"; name each one's model, as in {draft.name}=positive")
        )
    if wanted:
        _state_decisions(draft, [*dict.fromkeys(wanted)])
    elif sides:
        _state_side(draft, sides.pop())
    _state_ways(draft, ways)


def _state_side(draft: Draft, side: str) -> None:
    if (lenient_side := _side_by_column(draft)) not in (None, side):
        raise InputError(
            f"--favourable {side} would say that people want a "
            f"{'yes' if side == 'positive' else 'no'} in {draft.columns['decision']}. If they do "
            f"not, say {lenient_side}. If they do, leave the option out, and then add "
            f"`favourable: {side}` to models.{draft.name}"
        )
    if not _side_is_clear(side, draft):
        coded = " or ".join(draft.settings["decision_values"][side])
        raise InputError(
            f"--favourable {side} would say that people want {coded} from model {draft.name}. "
            f"Name the decision that they want: one of {', '.join(draft.decisions)}"
        )
    draft.settings["favourable"] = side


def _state_decisions(draft: Draft, wanted: list[str]) -> None:
    settings = draft.settings
    others = [decision for decision in draft.decisions if decision not in wanted]
    if not others:
        raise InputError(
            f"--favourable names every decision of model {draft.name}; name only those that "
            "people want"
        )
    if "classes" in settings:
        settings["favourable"] = wanted if len(wanted) > 1 else wanted[0]
        return
    coding = settings.get("decision_values", {"positive": wanted, "negative": others})
    side = "positive" if wanted[0] in coding["positive"] else "negative"
    # Other spellings of a wanted decision stay with it, and all else goes to the other side.
    senses = {*map(sense_of, wanted)} - {None}
    wanted += [decision for decision in others if sense_of(decision) in senses]
    rest = [decision for decision in others if decision not in wanted]
    settings["decision_values"] = {each: wanted if each == side else rest for each in _SIDES}
    settings["favourable"] = side


def _state_ways(draft: Draft, words: Sequence[str]) -> None:
    """One plain word is for every value that is not named. Several go in the values' order."""
    values = draft.settings.get("values", {})
    pairs = [word.rpartition("=")[::2] for word in words]
    named = {value.strip(): way for value, way in pairs if value}
    plain, others = (
        [way for value, way in pairs if not value],
        [v for v in values if v not in named],
    )
    for value in named.keys() - values.keys():
        raise InputError(
            f"model {draft.name} has no value {quote(value)}; {suggest(value, values)}"
        )
    if len(plain) == 1 and others:
        plain *= len(others)
    if plain and len(plain) != len(others):
        raise InputError(
            f"--favourable {plain[0]} goes with a value, and model {draft.name} has "
            f"{', '.join(values) or 'none'}; give one for each, or write VALUE={plain[0]}"
        )
    for value, way in (named | dict(zip(others, plain, strict=False))).items():
        values[value] = {"favourable": None} | values[value] | {"favourable": fold(way)}


def _unstated(draft: Draft) -> Iterator[Unstated]:
    model = draft.model
    if draft.decides and not model.has_direction:
        yield Unstated(classes=model.classes)
    yield from (Unstated(name) for name, spec in model.values.items() if not spec.favourable)


def _ask_for_the_rest(draft: Draft, ask: Ask) -> None:
    """There is no default answer, and an empty one leaves the direction open."""
    for unstated in [*_unstated(draft)]:
        if unstated.value:
            question = f"Do people want a higher or a lower {unstated.value} from {draft.name}?"
            if answer := ask(question, _WAYS):
                _state_ways(draft, [f"{unstated.value}={answer.partition(',')[0]}"])
        elif len(choices := _choices(draft)) > 1:
            question = f"Which decision of {draft.name} do people want?"
            if not draft.decisions:
                question += " For flags that do harm, it is the negative one."
            if answer := ask(question, choices):
                _state(draft, answer.split(","), is_named=True)


def _reminder(draft: Draft, unstated: Unstated) -> str:
    advice = line_to_add(unstated, draft.name)
    if not unstated.value and (coding := draft.settings.get("decision_values")):
        lines = (f"`favourable: {side}` for {' or '.join(coding[side])}" for side in _SIDES)
        advice = f"add to models.{draft.name} {', or '.join(lines)}"
    return (
        f"It is not stated {open_question(unstated)}: {advice}. "
        "Until then, a check that depends on it is unknown."
    )
