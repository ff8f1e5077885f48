"""Mask secrets in outside text. Every `Message` and every stored error passes through `masked` when it is made."""

import functools
import os
import re
from collections.abc import Mapping, Sequence

MASK = "***"
_SHORTEST_SECRET = 6
# A shorter secret may also be a word or a folder's name, so it is masked only as a whole word.
_LONG_SECRET = 16
_SECRET_NAME = re.compile(
    r"(?i)(?<!eos.)(?<!bos.)(?<!pad.)(?<!unk.)(?<!stop.)(?<!mask.)"
    r"(token|secret|passw(or)?d|passphrase|credentials?|(api|access|secret|private)key"
    r"|(?<![a-z])(key|pass|pwd|pw|auth))(?![a-z])(?![_-](file|path|dir|sock|url|type|name|id)$)"
)
# Models have tokens and dictionaries have keys, so in running text "token" or "key" alone does not mark a secret.
_SECRET_WORD = (
    r"passw(?:or)?d|passphrase|(?<=[a-z]_)pass|(?<=[;_])pwd|secret|(?:api|access|secret|private)[_-]?key"
    r"|(?:hf|api|auth|access|hub)[_-]?token"
)
_PASSWORD_IN_ADDRESS = r"(://[^\s/:@]{0,200}:)(?!\d{1,5}/)([^\s]{1,500})(?=@)"
# The first group of each is the text before the secret.
_PATTERNS = (
    _PASSWORD_IN_ADDRESS,
    r"(://)[\w.~-]{16,500}(?=@)",  # a token in the place of a user's name
    r"(://[^\s/]{1,200}/t/|hooks\.slack\.com/services/|discord\.com/api/webhooks/)[\w/-]{16,}?(?=/[a-z-]+\b|[^\w/-]|$)",
    r"(?i:([?&][\w-]{0,20}(?:token|key|sig|signature|credential)=))[^\s&'\"]{8,}",
    rf"(?i:((?:{_SECRET_WORD})['\"]? ?[:=] ?b?['\"]))[^'\"\n]{{1,500}}",
    rf"(?i:((?:{_SECRET_WORD})(?:=| = )))(?!None\b|True\b|False\b|b?['\"])[^\s&;,)'\"`]+",
    r"(?i:(--[\w-]{0,30}(?:token|key|secret|password|passwd)(?:=| +)['\"]?))[^\s'\"`<\[-][^\s'\"`]{7,}",
    r"(?i:((?:token|key)['\"]? ?[:=] ?['\"]?|\bbearer +|\bauthorization['\"]?: ?['\"]?\w+ ))"
    r"(?=[\w+/=-]*[A-Za-z\d]{16})(?=[\w+/=-]*\d)[\w+/=-]{20,}",
    # Hugging Face, GitHub, Replicate and Groq
    r"\b(hf_|gh[pousr]_|r8_|gsk_)[A-Za-z\d]{20,}",
    # GitHub, OpenAI and Anthropic, Slack, PyPI, W&B and NGC. Unlike a name, a token has a long run without a hyphen.
    r"\b(github_pat_|sk-|xox[abprs]-|pypi-|wandb_v1_|nvapi-)(?=[\w-]*[A-Za-z\d]{16})(?=[\w-]*[A-Z\d])[\w-]{20,}",
    r"\b(glpat-|AIza)[\w-]{20,}",  # GitLab and Google
    r"\b(AKIA|ASIA)[A-Z\d]{16}\b",  # AWS
    r"\b(eyJ)[\w-]{10,}\.[\w-]{10,}\.[\w-]*",  # a JSON web token
    r"(-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----)[\w\s+/=\\]+",
)
# Every match contains one of these. Most texts contain none, and skip the slower patterns.
_HINTS = re.compile(
    r"://|token|key|secret|pass|pwd|sig|cred|bearer|author|hf_|gh._|gith|glpat|sk-|xox|pypi-|wandb_|nvapi|r8_|gsk_"
    r"|akia|asia|aiza|eyj"
)

# Values that are never masked. Masking "password" would hide the word that marks the next secret.
_NO_SECRETS = ("enabled", "disabled", "default", "password", "secret", "python")
_known: set[str] = set()


def masked(text: str) -> str:
    """Mask the secrets that this process has learnt, and anything else that looks like a secret."""
    _learn_own_variables()
    present = (secret for secret in tuple(_known) if secret[:_SHORTEST_SECRET] in text)
    for secret in sorted(present, key=len, reverse=True):
        text = _mask_secret(secret, text)
    if _HINTS.search(text.lower()):
        for pattern in _compiled():
            text = pattern.sub(rf"\1{MASK}", text)
    return text


def learn_secrets(variables: Mapping[str, object]) -> None:
    """Remember the values of variables whose names suggest a secret, and passwords in URLs, so that they are masked."""
    for name, value in variables.items():
        if isinstance(value, str) and _SECRET_NAME.search(name) and not _is_a_path(value):
            _learn(value)
        elif isinstance(value, str) and "@" in value and (address := re.search(_PASSWORD_IN_ADDRESS, value)):
            _learn(address[2])


def without_arguments(command: Sequence[str]) -> str:
    """Return a command with only its program and its script or module, which is safe to show.

    Arguments that look like secrets are remembered for masking, because the command's errors may quote them.
    """
    for before, word in zip(["", *command], command, strict=False):
        name, equals, value = word.partition("=")
        learn_secrets({name: value} if equals else {before: word} if before.startswith("-") else {})
        if re.fullmatch(r"(?=.*\d)(?=.*[A-Za-z])[A-Za-z\d+]{16,}=*", word):
            _learn(word)
    shown = list(command[:1])
    if command[1:2] and command[1] == "-m":
        shown = list(command[:3])
    elif command[1:2] and re.search(r"\.(pyw?|ipynb|sh|bat|ps1)$", command[1]):
        shown = list(command[:2])
    return masked(" ".join([*shown, "..."] if len(shown) < len(command) else shown))


def _learn(value: str) -> None:
    if len(value := value.strip()) >= _SHORTEST_SECRET and value.lower() not in _NO_SECRETS:
        # An error is joined into one line, and may quote the value's repr.
        _known.update({value, " ".join(value.split()), repr(value)[1:-1]})


def _is_a_path(value: str) -> bool:
    """Return whether the value is only the path of a file, such as a key file."""
    return os.path.isabs(value) and os.path.lexists(value)


def _mask_secret(secret: str, text: str) -> str:
    if len(secret) < _LONG_SECRET:
        return re.sub(rf"(?<![\w/\\.-]){re.escape(secret)}(?![\w/\\-]|\.\w)", MASK, text)
    text = text.replace(secret, MASK)
    # A truncated text can end in the middle of the secret.
    start, end = text.rfind(secret[:_SHORTEST_SECRET]), len(text.removesuffix("..."))
    return text[:start] + MASK if start >= 0 and secret.startswith(text[start:end]) else text


@functools.cache
def _learn_own_variables() -> None:
    learn_secrets(os.environ)


@functools.cache
def _compiled() -> list[re.Pattern[str]]:
    return list(map(re.compile, _PATTERNS))
