"""Which camera a folder belongs to: its path, less the parts that cameras and calendars add."""

import re
from collections.abc import Sequence

_YEAR, _MONTH, _DAY = r"(19|20)\d\d", r"(0[1-9]|1[0-2])", r"(0[1-9]|[12]\d|3[01])"
_MONTH_NAME = (
    r"(jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?|oct(ober)?|(nov|dec)(ember)?)"
)
_DATE = "|".join(
    (
        rf"{_YEAR}\W?{_MONTH}(\W?{_DAY}([ t]\d\d\W?\d\d(\W?\d\d)?)?)?",
        rf"{_YEAR}\W\d\d?\W\d\d?",
        rf"\d\d?\W\d\d?\W({_YEAR}|\d\d)",
        rf"({_DAY}{_MONTH}|{_MONTH}{_DAY}|{_MONTH}\W){_YEAR}",
        rf"(\d\d?\W?)?{_MONTH_NAME}\W?(\d\d?\W+)?{_YEAR}",
        rf"{_YEAR}\W?{_MONTH_NAME}(\W?\d\d?)?",
    )
)
_DATES = re.compile(rf"({_DATE})(\W*(to)?\W*({_DATE}))?")
_WITHIN_A_DATE = re.compile(rf"\d\d?|{_MONTH_NAME}")
_MAKERS = re.compile(r"dcim|dcf|photos?|pictures?|images?|videos?|movies?|clips?|media|misc|private|system|lost\.dir")
_NUMBERED = re.compile(
    r"\d{3}(media|recnx|ek\d{3}| btcf|mfcam|stlth|dscim|wgicm|hunti|sycam|photo|video|movie|gopro|canon)"
)


def camera_of(folders: Sequence[str]) -> str:
    kept, in_a_date, on_a_card = [], False, False
    for folder in folders:
        plain = folder.casefold().replace("_", " ").strip()
        is_year = bool(re.fullmatch(_YEAR, plain)) and len(folders) > 1  # alone, it may be a camera's number
        in_a_date = is_year or bool(_DATES.fullmatch(plain) or (in_a_date and _WITHIN_A_DATE.fullmatch(plain)))
        numbered = re.fullmatch(r"\d{3}[\w ]{5}", plain) if on_a_card else _NUMBERED.fullmatch(plain)
        if not (in_a_date or numbered or _MAKERS.fullmatch(plain)):
            kept.append(folder)
        on_a_card = plain == "dcim"
    return "/".join(kept)
