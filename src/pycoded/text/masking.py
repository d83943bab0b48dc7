"""Keeps credentials, and text that cannot be encoded, out of history and logs.

Masked text cannot be read or rewritten, so the less surely a value is a credential, the fewer places it is masked in.
"""

import re
import threading
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from os.path import commonprefix
from typing import Any

from msgspec import Struct

from pycoded.patterns import regex
from pycoded.text.secret_shapes import (
    KEY_GAP,
    KEY_LABEL,
    is_distinctive,
    is_stand_in,
    mask_private_keys,
    mask_shapes,
    private_key_lines,
    token_starts_in,
)
from pycoded.text.secret_shapes import MASK as MASK
from pycoded.text.terminal_text import without_escapes

SHORTEST_SECRET = 16  # shorter words ("dummy", "ollama") also occur in ordinary text
LONGEST_HELD = 16 * 1024  # of live output that may be part of a credential
AROUND_A_CUT = 8 * 1024  # what is looked at on each side, for a credential that it parts
_STEP_TO_CUT = 101
_MOST_SIGNS = 50_000
_MANY_CREDENTIALS, _LONG_TEXT = 16, 8 * 1024  # from which one pass for all is quicker than a pass for each

_NAME_WORDS = regex(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_CREDENTIAL_ENDINGS = ("token", "secret", "password", "passwd", "passphrase", "apikey", "credential", "credentials")
_CREDENTIAL_WORDS = frozenset({"pass", "pwd", "pw", "pat", "pin", "auth", "salt", "dsn"})
_KINDS_OF_KEY = frozenset({"api", "access", "secret", "private", "signing", "encryption", "master", "license", "app"})
_SEPARATOR = r"""[\\"']{0,4}[ \t]*(?:=>|[:=]|[ \t])[ \t]*[\\"']{0,4}"""
# A line as `env` or a .env file has it, perhaps after grep's path, a line number or a diff's sign.
_VARIABLE_LINE = regex(
    r"^(?:[^\s=]{1,300}[:-]| *\d+\t|[-+<>] ?)?(?:export |declare -x )?(?P<name>[A-Z][A-Z0-9_]*+)=(?P<value>[^\r\n]+)",
    re.MULTILINE,
)
_END_OF_NAME = regex(r"=(?<=[A-Z0-9_]{2}=)")  # far quicker to look for than a whole line
_CODE = regex(r"""["']?[$`]|[\w.]+[(\[]|["']{2}$|\s""")

Setting = tuple[str, str]  # a name and its value


class Credentials(Struct, frozen=True, dict=True):
    """What is known to be secret."""

    values: frozenset[str] = frozenset()  # masked wherever they stand
    settings: frozenset[Setting] = frozenset()  # masked after their names
    other_settings: frozenset[Setting] = frozenset()  # masked as NAME=value, and only in a command's output

    @staticmethod
    def joined(parts: "Sequence[Credentials]") -> "Credentials":
        return Credentials(
            frozenset[str]().union(*(part.values for part in parts)),
            frozenset[Setting]().union(*(part.settings for part in parts)),
            frozenset[Setting]().union(*(part.other_settings for part in parts)),
        )

    def mask(self, text: str) -> str:
        return _through_escapes(lambda each: self._for(each)._mask(each), text)

    def mask_output(self, text: str) -> str:
        """A command can print a secret file, or an environment that was never seen here."""
        return _through_escapes(lambda each: self._for(each)._mask_output(each), text)

    def _for(self, text: str) -> "Credentials":
        """None of them, if one pass shows that the text has no sign of any."""
        count = len(self.values) + len(self.settings) + len(self.other_settings)
        if len(text) < _LONG_TEXT or count < _MANY_CREDENTIALS or not self._signs:
            return self
        return self if self._signs.search(text.encode(errors="surrogatepass")) else Credentials()

    @cached_property
    def _signs(self) -> Any:
        """What the masking of each begins by looking for. None if they are too many for one expression."""
        import re2  # type: ignore[import-untyped]

        signs = {edge for each in self.values for edge in (each[:SHORTEST_SECRET], each[-SHORTEST_SECRET:])}
        signs |= {name for name, _ in self.settings} | {f"{name}=" for name, _ in self.other_settings}
        options = re2.Options()
        options.encoding, options.log_errors, options.max_mem = re2.Options.Encoding.LATIN1, False, 64 << 20
        escaped = (re2.escape(each.encode(errors="surrogatepass")) for each in sorted(signs))
        try:
            return re2.compile(b"|".join(escaped), options) if len(signs) <= _MOST_SIGNS else None
        except re2.error:
            return None

    def _mask(self, text: str) -> str:
        text = _mask_values(mask_private_keys(text), self.values)  # a key's short last line is known only by the others
        for name, value in _longest_first(each for each in self.settings if each[1] in text and each[0] in text):
            text = _mask_setting(text, name, _SEPARATOR, value)
        return mask_shapes(text)

    def _mask_output(self, text: str) -> str:
        text = self._mask(text)
        if "=" not in text:
            return text
        for name, value in _longest_first(each for each in self.other_settings if f"{each[0]}=" in text):
            text = _mask_setting(text, name, """=["']?""", value)
        return _mask_variables(text)


class Gate:
    """What text passes on its way to the model, the screen or a file. It knows every credential seen so far.

    `logins` gives pycoded's own credentials as they are now. Any thread may use it.
    """

    def __init__(self, logins: Callable[[], Iterable[str]] = tuple) -> None:
        self._logins = logins
        self._known = Credentials()
        self._lock = threading.Lock()

    def hide(self, secrets: Iterable[str]) -> None:
        if not (values := long_enough(secrets)) <= self._known.values:
            self.learn(Credentials(values))

    def hide_keys(self, keys: Iterable[str]) -> None:
        """These are surely credentials, so a short one is hidden too if it looks generated."""
        new = (key for key in keys if key not in self._known.values)
        if values := frozenset(key for key in new if len(key) >= SHORTEST_SECRET or is_distinctive(key)):
            self.learn(Credentials(values))

    def learn(self, found: Credentials) -> None:
        with self._lock:
            self._known = Credentials.joined([self._known, found])

    def known(self) -> Credentials:
        self.hide_keys(self._logins())
        return self._known

    def mask(self, text: str) -> str:
        """The result can also be encoded, whatever `text` held."""
        return self.known().mask(encodable(text))


def name_words(name: str) -> list[str]:
    return [word.lower() for word in _NAME_WORDS.findall(name)]


def names_a_credential(name: str) -> bool:
    """True for DB_PASSWORD and apiKey, but not for CACHE_KEY, TOKEN_URL or the shell's PWD."""
    *others, last = name_words(name) or [""]
    if last == "key":
        return not _KINDS_OF_KEY.isdisjoint(others)
    return last.endswith(_CREDENTIAL_ENDINGS) or (last in _CREDENTIAL_WORDS and name != "PWD")


def mask(text: str, secrets: Iterable[str]) -> str:
    """Hide the long ones among `secrets`, and all that has a credential's shape."""
    return Credentials(long_enough(secrets)).mask(text)


Mask = Callable[[str], str]


def masked_part(before: str, part: str, after: str, mask: Mask) -> str:
    """`part` as it is, unless a cut beside it parts a credential, of which no piece could be recognised later."""
    if (whole := mask(before + part + after)) == mask(before) + mask(part) + mask(after):
        return part
    onward, so_far = mask(part + after), mask(before + part)
    start = len(whole) - len(commonprefix([onward[::-1], whole[::-1]]))  # noqa: RUF071 (not paths)
    stop = len(commonprefix([so_far, whole]))  # noqa: RUF071
    return MASK * (not whole.endswith(onward)) + whole[start:stop] + MASK * (not whole.startswith(so_far))


def long_enough(secrets: Iterable[str]) -> frozenset[str]:
    return frozenset(secret for secret in secrets if len(secret) >= SHORTEST_SECRET)


def each_text(value: Any, clean: Callable[[str], str]) -> Any:
    """A tool's result, with `clean` applied to each string in it."""
    if isinstance(value, dict):
        return {key: each_text(each, clean) for key, each in value.items()}
    if isinstance(value, list):
        return [each_text(each, clean) for each in value]
    return clean(value) if isinstance(value, str) else value


def _through_escapes(mask: Callable[[str], str], text: str) -> str:
    """Colours can part a credential, as grep's do, and the screen would join it again. Such text loses its escapes."""
    if "\x1b" in text and (masked := mask(plain := without_escapes(text))) != plain:
        return masked
    return mask(text)


def _longest_first(settings: Iterable[Setting]) -> list[Setting]:
    """One value may begin another."""
    return sorted(settings, key=lambda setting: len(setting[1]), reverse=True)


def _mask_setting(text: str, name: str, separator: str, value: str) -> str:
    return re.sub(rf"({re.escape(name)}{separator}){re.escape(value)}(?![\w(\[]|\.\w)", rf"\1{MASK}", text)


def _mask_variables(text: str) -> str:
    parts: list[str] = []
    done = position = 0
    while sign := _END_OF_NAME.search(text, position):
        if line := _VARIABLE_LINE.match(text, text.rfind("\n", 0, sign.start()) + 1):
            parts += text[done : line.start()], _masked_variable(line)
            done = line.end()
        position = text.find("\n", sign.end()) + 1 or len(text)
    return "".join([*parts, text[done:]])


def _masked_variable(line: re.Match[str]) -> str:
    value = line["value"]
    if not names_a_credential(line["name"]) or _CODE.match(value) or is_stand_in(value.strip("\"'")):
        return line[0]
    return line[0].removesuffix(value) + MASK


def _mask_values(text: str, secrets: Iterable[str]) -> str:
    """Hide each secret, and each long piece of one that a cut left at the edge of a line or word."""
    present = (each for each in secrets if each[:SHORTEST_SECRET] in text or each[-SHORTEST_SECRET:] in text)
    for secret in sorted(present, key=len, reverse=True):  # one secret may hold another
        text = _mask_beginnings(text.replace(secret, MASK), secret, MASK)
        if secret[-SHORTEST_SECRET:] in text:
            text = _mask_beginnings(text[::-1], secret[::-1], MASK[::-1])[::-1]
    return text


def _mask_beginnings(text: str, secret: str, replacement: str) -> str:
    start, remainder = secret[:SHORTEST_SECRET], secret[SHORTEST_SECRET:]
    first, *others = text.split(start)
    parts = [first]
    for after in others:
        rest = after[len(commonprefix([after, remainder])) :]  # noqa: RUF071 (not paths)
        parts.append(start + after if rest[:1].strip() else replacement + rest)
    return "".join(parts)


class MaskedStream:
    """Masks a command's output as it comes, holding back only an ending that may grow into a credential."""

    def __init__(self, known: Callable[[], Credentials]) -> None:
        self._known = known
        self._open = ""  # the last line, or the lines of a private key, since what follows may be masked with them

    def write(self, text: str) -> str:
        """Return what is now finished."""
        if not text:
            return ""
        known, text = self._known(), self._open + text
        ended = _end_of_finished_lines(text)
        if len(text) - ended > LONGEST_HELD:
            ended = _cut_between_credentials(text, known)
        self._open = text[ended:]
        return known.mask_output(text[:ended])

    def preview(self, text: str) -> str:
        """What can be shown of the unfinished part, if this text were to follow."""
        known, text = self._known(), self._open + text
        ended = _end_of_finished_lines(text)
        return known.mask_output(text[: ended + _start_of_doubt(text[ended:], known)])

    def flush(self) -> str:
        text, self._open = self._open, ""
        return self._known().mask_output(text)


def _cut_between_credentials(text: str, known: Credentials) -> int:
    """Near the end of a very long line, a place at which the two parts are masked as the whole is."""
    near, mask = text[-LONGEST_HELD:], known.mask_output
    whole, places = mask(near), range(LONGEST_HELD // 2, 0, -_STEP_TO_CUT)
    fitting = (cut for cut in places if whole == near or mask(near[:cut]) + mask(near[cut:]) == whole)
    return len(text) - LONGEST_HELD + next(fitting, places[0])


def _end_of_finished_lines(text: str) -> int:
    end = max(text.rfind("\n"), text.rfind("\r")) + 1
    label = text.rfind(KEY_LABEL, 0, end)
    line = text.rfind("\n", 0, max(label, 0)) + 1
    if label < 0 or text.rfind("-----BEGIN", line, label) <= text.rfind("-----END", line, label):
        return end
    key_so_far = max((stop for _, stop in private_key_lines(text[line:])), default=label - line)
    return line if len(text) - line - key_so_far <= KEY_GAP else end


def _start_of_doubt(text: str, known: Credentials) -> int:
    """Where the part of unfinished text begins that cannot be judged before more has come."""
    if "-----BEGIN" in text and KEY_LABEL in text:
        return text.index(KEY_LABEL)
    word = max(text.rfind(" "), text.rfind("\t")) + 1
    starts = [text.find(sign, word) for sign in ("://", *token_starts_in(text[word:]))]
    starts += (text.find(name) for name, _ in known.settings | known.other_settings)
    if (line := _VARIABLE_LINE.match(text)) and names_a_credential(line["name"]):
        starts.append(line.start("value"))
    for value in known.values if text else ():
        size = len(value) - 1
        while (size := value.rfind(text[-1], 0, size) + 1) and not text.endswith(value[:size]):
            size -= 1
        starts.append(len(text) - size)
    return min((start for start in starts if start >= 0), default=len(text))


def encodable(text: str) -> str:
    """Replace lone surrogates, which no request, file or terminal accepts."""
    try:
        return str(text) if text.isascii() else text.encode().decode()  # far quicker than the repair
    except UnicodeEncodeError:
        return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def shown_url(address: str) -> str:
    """Without the user, password and query, any of which may be a secret."""
    return re.sub(r"^(\w+://)?[^/]*@", r"\1", re.split(r"[?#]", address)[0])
