"""Numbers in digits, in English words and in Chinese."""

import re
from decimal import Decimal

_SMALL = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen "
    "fifteen sixteen seventeen eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_VALUES = {
    **{word: value for value, word in enumerate(_SMALL.split())},
    **{word: 10 * value for value, word in enumerate(_TENS.split(), 2)},
    **{digit: value for value, digit in enumerate("零一二三四五六七八九")},
    "两": 2,
}
_UNITS = {"十": 10, "百": 100, "千": 1000}
_UNDER_100 = (
    rf"(?:(?:{_TENS.replace(' ', '|')})(?:[- ](?:{'|'.join(_SMALL.split()[1:10])}))?"
    rf"|{_SMALL.replace(' ', '|')})\b"
)
_ENGLISH = re.compile(
    rf"(?<!no )\b{_UNDER_100}(?: hundred(?:(?: and)? {_UNDER_100})?)?", re.I | re.A
)
_CHINESE = re.compile(r"(?<![第这那哪每唯])[零一二两三四五六七八九十百千]{1,9}(?![共些起样定般直])")
_NUMBER = re.compile(
    r"(?P<grouped>(?:(?<!\w)-)?\d{1,3}(?:,\d{3}){1,6}(?:\.\d+)?(?!\d))"
    r"|(?:(?<!\w)-)?(?:\d+(?:\.\d+|,\d\d(?![\d,.]\d|\d))?|(?<![\w.])\.\d+)",
    re.A,
)


def in_digits(text: str) -> str:
    return _CHINESE.sub(_chinese, _ENGLISH.sub(_english, text))


def split_numbers(text: str) -> tuple[list[Decimal], str]:
    """The numbers that are written in digits, and the text around them."""
    numbers = [
        Decimal(match[0].replace(",", "" if match["grouped"] else "."))
        for match in _NUMBER.finditer(text)
    ]
    return numbers, _NUMBER.sub(" ", text)


def _english(match: re.Match[str]) -> str:
    total = 0
    for word in re.split("[- ]", match[0].lower()):
        total = total * 100 if word == "hundred" else total + _VALUES.get(word, 0)
    return str(total)


def _chinese(match: re.Match[str]) -> str:
    total, digit, place = 0, 0, 1
    for character in match[0]:
        if character in _UNITS:
            total, digit = total + (digit or 1) * _UNITS[character], 0
            place = _UNITS[character] // 10  # 一百二 is 120
        elif digit:
            return f" {digit} or {_VALUES[character]} "  # 两三 is "two or three"
        elif not (digit := _VALUES[character]):
            place = 1
    return f" {total + digit * place} "
