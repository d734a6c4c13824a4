"""Distinguishes a backend's report of a CPU fallback from text that merely mentions one.

Every repetition in these patterns is bounded, so a search takes linear time. `fallback_script.py`
copies the patterns into reproducers, and applies them there in the same way.
"""

from __future__ import annotations

import re

# A mention of a fallback, within one sentence.
FALLBACK = (
    r"(?i)\b(fall(s|ing|en)?|fell)[ -]?back\b((?![.;] ).){0,160}?\bcpu\b"
    r"|\bcpu[ _-]fall[ -]?backs?\b(?!\.\w)|\bkernel is running on cpu\b"
)
# The words before a mention that make it a denial, a condition, a setting or advice.
DENIED_BEFORE = (
    r"(?i)(\b(no|not|never|cannot|without|instead of|rather than|unable|may|might|can|could|would"
    r"|(no|0) (operators?|ops?|kernels?)"
    r"|if|unless|(avoid|prevent|allow|forbid)(s|ing)?|(dis|en)abl(e|ing)|refus(es|ing)"
    r"|register(ed|ing)|(set|export|pass) [^,;\n]{1,60} to)|n't|(^|[:.;\]] )(dis|en)abled)"
    r"( (to|be|an?|the|any|use|using|allowed|longer|ever|silent(ly)?|automatic(ally)?)){0,3} \Z"
)
# The words after a mention that have the same effect.
DENIED_AFTER = (
    r"(?i)( (mode|support|count))?"
    r"(['\"]?(:| ?=) ?| \((?=\w{1,12}\))| (is|are|was|were|has been|will be)? ?"
    r"| for (this )?\S{1,60} (is|are) )"
    r"(now |\w{1,12}ly )?((dis|en)abled|(dis)?allowed|forbidden|prohibited|(un)?available|turned"
    r"|off|false|true|none|0|on(?! \S))\b|=| (is|are|was|were|will|has)(n't| not| never)\b"
)
CONTEXT = 100  # the characters before a mention that can deny it

_MENTION, _BEFORE, _AFTER = map(re.compile, (FALLBACK, DENIED_BEFORE, DENIED_AFTER))


def reports_fallback(line: str) -> bool:
    """Return whether the line says that some work runs on the CPU instead of the device."""
    return any(
        not _AFTER.match(line, mention.end())
        and not _BEFORE.search(line[max(mention.start() - CONTEXT, 0) : mention.start()])
        for mention in _MENTION.finditer(line)
    )
