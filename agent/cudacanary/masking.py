"""Mask secrets in outside text. Every `Message` and every stored error passes through `masked` when it is made."""

import functools
import os
import re
from collections.abc import Mapping, Sequence

MASK = "***"
_SHORTEST_SECRET = 6
_TELLING_NAME = re.compile(
    r"(?i)(token|secret|passw(or)?d|passphrase|credentials?|(api|access|secret|private)key"
    r"|(?<![a-z])(key|pass|pwd|pw|auth))(?![a-z])(?![_-](file|path|dir|sock|url|type|name|id)$)"
)
# Models have tokens and dictionaries have keys, so in running text those two words say too little by themselves.
_SECRET_WORD = (
    r"passw(?:or)?d|passphrase|secret|(?:api|access|secret|private)[_-]?key|(?:hf|api|auth|access|hub)[_-]?token"
)
# Each has the text before the secret in its one group.
_PATTERNS = (
    r"(://[^\s/:@]{0,200}:)[^\s/]{1,500}(?=@)",  # a password in an address
    r"(://)[\w.~-]{16,500}(?=@)",  # a token in the place of a user's name
    r"(://[^\s/]{1,200}/t/)[\w-]{16,}",  # a conda channel's
    r"(?i:([?&][\w-]{0,20}(?:token|key|sig|signature|credential)=))[^\s&'\"]{8,}",
    rf"(?i:((?:{_SECRET_WORD})['\"]?(?:: |=| = )(?:b?['\"])))[^'\"\n]{{1,500}}",
    rf"(?i:((?:{_SECRET_WORD})=))(?!None\b|True\b|False\b|b?['\"])[^\s&;,)'\"`]+",
    r"(?i:(--[\w-]{0,30}(?:token|key|secret|password|passwd)(?:=| +)['\"]?))[^\s'\"`-][^\s'\"`]{7,}",
    r"(?i:((?:token|key)['\"]?(?:: |=| = )['\"]?|\bbearer +|\bauthorization['\"]?: ['\"]?\w+ ))"
    r"(?=[\w+/=-]*\d)(?=[\w+/=-]*[A-Z]|[0-9a-f]{20})[\w+/=-]{20,}",
    # Hugging Face, GitHub, GitLab, OpenAI and Anthropic, Slack, PyPI, W&B, NGC, Replicate and Groq
    r"\b(hf_|gh[pousr]_|github_pat_|glpat-|sk-|xox[abprs]-|pypi-|wandb_v1_|nvapi-|r8_|gsk_)"
    r"(?=[\w-]*[A-Z\d])[\w-]{20,}",
    r"\b(AKIA|ASIA|AIza)[\w-]{16,}",  # AWS and Google
    r"\b(eyJ)[\w-]{10,}\.[\w-]{10,}\.[\w-]*",  # a JSON web token
    r"(-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----)[\w\s+/=\\]+",
)
# One of these is in every match. Most texts have none, and are spared the patterns.
_HINTS = re.compile(
    r"://|token|key|secret|passw|passph|sig|cred|bearer|author|hf_|gh._|gith|glpat|sk-|xox|pypi-|wandb_|nvapi|r8_|gsk_"
    r"|akia|asia|aiza|eyj"
)

_known: set[str] = set()


def masked(text: str) -> str:
    """The text without the secrets that this process has learnt, and without all that has the form of one."""
    _learn_own_variables()
    for secret in sorted(
        (secret for secret in tuple(_known) if secret[:_SHORTEST_SECRET] in text), key=len, reverse=True
    ):
        text = _without(secret, text)
    if _HINTS.search(text.lower()):
        for pattern in _compiled():
            text = pattern.sub(rf"\1{MASK}", text)
    return text


def learn_secrets(variables: Mapping[str, object]) -> None:
    """Mask from now on the values of those that have a telling name."""
    for name, value in variables.items():
        if isinstance(value, str) and _TELLING_NAME.search(name) and not _is_a_path(value):
            _learn(value)


def without_arguments(command: Sequence[str]) -> str:
    """A command as it may be shown: its program, and its script or module.

    Its errors may quote the rest, so the arguments that look like secrets are masked from now on.
    """
    for before, word in zip(["", *command], command, strict=False):
        name, equals, value = word.partition("=")
        learn_secrets({name: value} if equals else {before: word} if before.startswith("-") else {})
        if re.fullmatch(r"(?=.*\d)(?=.*[A-Za-z])[^\s./\\=-]{8,}", word):
            _learn(word)
    shown = list(command[:1])
    if command[1:2] and command[1] == "-m":
        shown = list(command[:3])
    elif command[1:2] and re.search(r"\.(pyw?|ipynb|sh|bat|ps1)$", command[1]):
        shown = list(command[:2])
    return masked(" ".join([*shown, "..."] if len(shown) < len(command) else shown))


def _learn(value: str) -> None:
    if len(value := value.strip()) >= _SHORTEST_SECRET and value.lower() not in ("enabled", "disabled", "default"):
        # An error is put on one line, and may quote the value as Python writes it.
        _known.update({value, " ".join(value.split()), repr(value)[1:-1]})


def _is_a_path(value: str) -> bool:
    """Whether it only names a file, such as the one that holds a key."""
    return os.path.isabs(value) and os.path.lexists(value)


def _without(secret: str, text: str) -> str:
    if secret.isalpha() and secret.islower():  # a plain word may also be a folder's name, in a command to copy
        return re.sub(rf"(?<![\w/\\.-]){re.escape(secret)}(?![\w/\\-])", MASK, text)
    text = text.replace(secret, MASK)
    # A text that was shortened can end in the middle of one.
    start, end = text.rfind(secret[:_SHORTEST_SECRET]), len(text.removesuffix("..."))
    return text[:start] + MASK if start >= 0 and secret.startswith(text[start:end]) else text


@functools.cache
def _learn_own_variables() -> None:
    learn_secrets(os.environ)


@functools.cache
def _compiled() -> list[re.Pattern[str]]:
    return list(map(re.compile, _PATTERNS))
