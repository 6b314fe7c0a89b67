"""One pass over one text: visits each site in turn, and replaces what it holds."""

import re
import unicodedata
from typing import TYPE_CHECKING
from urllib.parse import quote, unquote_to_bytes

from misstep.redaction import values
from misstep.redaction.fields import (
    DESCRIPTIVE,
    LONGEST_JUDGED,
    NAME,
    PART_CONTENT,
    PERSONAL,
    REASONING,
    SECRET,
    Rule,
    snake_case,
)
from misstep.redaction.grids import Grid
from misstep.redaction.pseudonyms import PSEUDONYM
from misstep.redaction.sites import LEFT_UNENCODED, REASONING_TYPE
from misstep.redaction.syntax import (
    ESCAPE,
    QUOTE,
    SPACE,
    Source,
    Value,
    bare_quote,
    decode,
    encode,
    unescape,
    without_needless_escapes,
)

if TYPE_CHECKING:
    from misstep.redaction.scanner import Scanner

_PSEUDONYM = re.compile(f"({PSEUDONYM.pattern})".encode())
_ESCAPE = re.compile(ESCAPE.encode())
_REASONING_TYPE = re.compile(REASONING_TYPE)
_PERSONAL = re.compile(PERSONAL)
_SCHEME = re.compile(rb"(?i)(?:bearer|basic|token|digest|apikey) +(?=\S+\Z)")
#: Follows a field's name in prose or code, where it is no value: "token: expired", "password: str".
_NOT_A_SECRET = re.compile(
    rb"(?i:an?|the|is|are|not?|yes|must|should|please|your?|it|this|that|required|optional|missing|invalid|incorrect"
    rb"|wrong|expired|failed|denied|too|at|ok|str|string|int|bytes|any|bearer|basic)\W*"
    rb"|=.*|~?(?:/[a-z._-]+){2,}|\$[A-Z_]+|(?:self|os|process|args|config|settings)\..*|[a-z_.]+[(\[]\D*"
)
#: "No credential: ManagedIdentity failed".
_PROSE = re.compile(rb"[A-Za-z]{1,40}:? [A-Za-z]")
_PARTS_OF_A_MESSAGE = {"role", "content", "tool_calls", "refusal", "reasoning_details"}
_QUOTE = re.compile(QUOTE.encode())
_END_OF_A_PAIR = re.compile(rf"{SPACE}[\])]".encode())
_IDENTIFIER = re.compile(rb"[A-Za-z_-]+")
_LAST_PLAIN_WORD = re.compile(rf"[{LEFT_UNENCODED}][^{LEFT_UNENCODED}%]++\Z".encode())
_MAX_DECODING = 3
_MAX_BRACES_BACK = 24
_MAX_STRINGS_OPEN = 6


class Scan:
    """The replacements in one text. Each ``_on_…`` method handles a kind of site, and returns where to go on."""

    def __init__(self, scanner: "Scanner", source: Source, decodings: int) -> None:
        self.scanner, self.source, self.text, self.decodings = scanner, source, source.text, decodings
        self.edits: list[tuple[int, int, bytes]] = []
        self.floor = 0  # no object that starts before this is read again
        self.strings_open = 0
        self.has_needless_escapes = False

    def result(self) -> bytes:
        if self.has_needless_escapes and self.decodings < _MAX_DECODING:
            plain = without_needless_escapes(self.text)
            redacted = self.scanner.text(plain, decodings=_MAX_DECODING - 1) if plain != self.text else plain
            if redacted != plain:
                return redacted
        pieces: list[bytes] = []
        at = 0
        for start, end, replacement in self.edits:
            if start >= at:
                pieces += self.text[at:start], replacement
                at = end
        return b"".join([*pieces, self.text[at:]])

    def prose(self, at: int, stop: int) -> None:
        self.floor = max(self.floor, at)
        while site := self.scanner.sites.search(self.text, at, stop):
            kind = site.lastgroup or ""
            at = self._on_value(site, kind) if kind in values.DETECTORS else getattr(self, f"_on_{kind}")(site, stop)

    def visit(self, value: Value, path: str, rule: Rule | None, quote: bytes, *, direct: bool = True) -> None:
        """Apply ``rule`` to ``value``. It is ``direct`` if it comes from the value's own name, not a parent's."""
        action = rule.action if rule else None
        if value.kind == "word" and not (rule and rule.own):
            return
        if action in ("drop", "hash"):
            self._replace_whole(value, action == "drop", quote)
        elif value.kind in ("list", "object"):
            self._visit_members(value, path, rule, quote, direct=direct)
        elif action == "keep" or value.kind == "word":
            return
        elif value.kind == "string":
            if not (rule and self._replace_text(value.start, value.end, rule)):
                self._visit_string(value, path)
        elif rule and action == "pseudonym" and (direct or rule.own):
            number = self.text[value.start : value.end].removesuffix(b".0")
            if pseudonym := self.scanner.conceal(number, rule):
                self.edits.append((value.start, value.end, quote + pseudonym + quote))

    def _visit_string(self, value: Value, path: str) -> None:
        if self.strings_open == _MAX_STRINGS_OPEN:
            self._replace_text(value.start, value.end, SECRET)
            return
        self.strings_open += 1
        start = value.start
        if self.text.startswith(b"{", start) and self.scanner.rules.leads_to_a_rule(path):
            inner = self.source.value(start, value.end, b"")
            if inner and inner.members and (key := inner.members[0][0]):
                self.visit(inner, path, None, self.text[key.end : key.after])
                start = inner.after
        self.prose(start, value.end)
        self.strings_open -= 1

    def _visit_members(self, parent: Value, path: str, rule: Rule | None, quote: bytes, *, direct: bool) -> None:
        named = [(key, self._string(key), value) for key, value in parent.members]
        by_sibling = self._rules_by_sibling({snake_case(name): value for key, name, value in named if key})
        for key, name, value in named:
            if key is None:
                self.visit(value, path, rule, quote, direct=direct)
                continue
            self.prose(key.start, key.end)
            word, inner_path = snake_case(name), f"{path[-200:]}.{name}"
            own = self.scanner.rules.at(inner_path)
            inherited = rule if rule and (rule.own or not DESCRIPTIVE.search(word)) else None
            if inherited and inherited.own and not (own and own.own):
                own = None
            chosen = own or by_sibling.get(word)
            self.visit(value, inner_path, chosen or inherited, quote, direct=chosen is not None)

    def _rules_by_sibling(self, members: dict[str, Value]) -> dict[str, Rule | None]:
        """The rules that the members of one object get from each other."""
        types = (self._string(members.get(key)) for key in ("type", "role", "part_kind"))
        if any(map(_REASONING_TYPE.fullmatch, types)) or self._string(members.get("thought")).lower() == "true":
            return dict.fromkeys(PART_CONTENT, REASONING)
        rules: dict[str, Rule | None] = {}
        if "reasoning" in members and not _PARTS_OF_A_MESSAGE.isdisjoint(members):
            rules["reasoning"] = REASONING
        is_identifier = re.match("[a-z]", self._string(members.get("name")))  # a tool's name, most likely
        if not is_identifier and any(map(_PERSONAL.fullmatch, members)):
            rules["name"] = NAME
        first = self._string(members.get("first"))
        if {"family", "given"} <= members.keys() or ("last" in members and first.isalpha() and not first.islower()):
            return rules | dict.fromkeys(("family", "given", "first", "middle", "last", "text"), NAME)
        if "value" in members or "text" in members:
            names = (self._string(members.get(key)) for key in ("name", "key", "field", "label", "selector"))
            rules["value"] = rules["text"] = next(filter(None, map(self.scanner.rules.at, names)), None)
        return rules

    def _string(self, value: Value | None) -> str:
        if value is None or value.members or value.end - value.start > 200:
            return ""
        return decode(unescape(self.text[value.start : value.end]))

    def _replace_text(self, start: int, end: int, rule: Rule) -> bool:
        if rule.label == "secret" and (scheme := _SCHEME.match(self.text, start, end)):
            start = scheme.end()
        if rule.action == "erase":
            replacement = b"" if rule.accepts(self.text[start:end]) else None
        else:
            replacement = self.scanner.conceal(unescape(self.text[start:end]).strip(), rule)
        if replacement is not None:
            self.edits.append((start, end, replacement))
        return replacement is not None

    def _replace_whole(self, value: Value, drop: bool, quote: bytes) -> None:
        raw = self.text[value.start : value.end]
        if drop:
            start = value.start - (value.after - value.end)  # a string's quotes go too
            was_cut_short = value.kind == "string" and value.after == value.end
            self.edits.append((start, value.after, b"" if was_cut_short else b"null"))
        elif value.kind == "string":
            text = unescape(raw)
            self.edits.append((value.start, value.end, self.scanner.hashed(text, "text", len(decode(text)))))
        elif value.kind != "word":
            size = None if value.kind == "number" else len(value.members)
            hashed = self.scanner.hashed(re.sub(rb"(?<=[,:]) ", b"", unescape(raw)), value.kind, size)
            self.edits.append((value.start, value.end, quote + hashed + quote))

    # Sites that are known by their looks

    def _on_pseudonym(self, site: re.Match[bytes], stop: int) -> int:
        return site.end()

    _on_version = _on_pseudonym

    def _on_value(self, site: re.Match[bytes], kind: str) -> int:
        start, end = site.span(f"{kind}_value")
        if escape_end := self._end_of_escape_at(start):
            return escape_end
        found = values.DETECTORS[kind].judge(self.text[start:end])
        if found is None and kind in values.ALONE and kind != "dialled":
            return end
        if found is None:  # what follows "Bearer" or "+" may still be the beginning of something else
            self.source.require_whole()
            return start + (kind == "dialled")
        end = end if found.length is None else start + found.length
        if end < site.end("dialled_value") or (kind == "private_key" and b"-----END" not in site[0]):
            self.source.require_whole()  # the excerpt may end in the middle of something
        self.edits.append((start, end, self.scanner.pseudonyms.make(found.label, found.canonical)))
        return end

    def _end_of_escape_at(self, start: int) -> int | None:
        if not (start and (escape := _ESCAPE.match(self.text, start - 1))):
            return None
        self.source.require_whole()  # what begins after the escape may reach past the excerpt
        return escape.end()

    def _on_number(self, site: re.Match[bytes], stop: int) -> int:
        start, end = site.span("digits")
        quote = b""
        if site["fraction"] or site["decimals"]:
            return site.end()
        if site.end() > end:  # an underscore, at which the next site may begin
            self.source.require_whole()
        # A JSON number is most likely an amount or a duration, unless its name says otherwise.
        if site["listed"] and site["digits"].isdigit():
            return end if self.source.in_json(start) else start
        if site["number_quote"] and site["digits"].isdigit():
            if not site["number_key"] or self.text[start - 1] == ord("-"):
                return end
            quote = bare_quote(site["number_quote"])
        if found := values.recognise(site["digits"]):
            self.edits.append((start, end, quote + self.scanner.pseudonyms.make(found.label, found.canonical) + quote))
        return end

    # Sites that hide their looks

    def _on_needless_escape(self, site: re.Match[bytes], stop: int) -> int:
        self.source.require_whole()
        self.has_needless_escapes = True
        return site.end()

    def _on_percent_encoded(self, site: re.Match[bytes], stop: int) -> int:
        start, end = site.span("encoded")
        if escape_end := self._end_of_escape_at(start):
            return escape_end
        encoded = redacted = site["encoded"]
        plain = unquote_to_bytes(re.sub(rb"(?<=\d)\+(?=\d)|(?<=Bearer)\+", b" ", encoded))
        if found := self._redact_decoded(encode(plain.decode(errors="replace"))):
            parts, safe = _PSEUDONYM.split(found), b"+" + bytes(set(encoded) & set(LEFT_UNENCODED.encode()))
            parts[::2] = [quote(part, safe).encode() for part in parts[::2]]
            redacted = b"".join(parts)
        # An ending that stays as it was may begin another site, as in ``a%20b,password="…"``.
        last = _LAST_PLAIN_WORD.search(encoded)
        ending = last[0] if last and redacted.endswith(last[0]) else b""
        if ending:
            self.source.require_whole()
        if found:
            self.edits.append((start, end - len(ending), redacted.removesuffix(ending)))
        return end - len(ending)

    def _on_typeset_number(self, site: re.Match[bytes], stop: int) -> int:
        start, end = site.span("typeset")
        if escape_end := self._end_of_escape_at(start):
            return escape_end
        plain = unicodedata.normalize("NFKC", decode(unescape(site["typeset"]))).replace("\N{HYPHEN}", "-")
        if redacted := self._redact_decoded(encode(plain)):
            self.edits.append((start, end, redacted))
        return site.end()

    def _redact_decoded(self, plain: bytes) -> bytes | None:
        if self.decodings >= _MAX_DECODING:
            return None
        redacted = self.scanner.text(plain, decodings=self.decodings + 1)
        return None if redacted == plain else redacted

    # Sites that are known by a name

    def _on_field(self, site: re.Match[bytes], stop: int) -> int:
        group = "key" if site["key"] else "chinese_key"
        name, separator, start = decode(unescape(site[group])), site["sign"] or b">", site.end()
        rule, quote = self.scanner.rules.at(name), bare_quote(site["key_quote"] or b"")
        in_a_sentence = not quote and separator not in (b"=", b">")
        is_talk = (rule is REASONING and in_a_sentence) or (rule is NAME and site["is"])  # "thinking:", "姓名是什么"
        opener = self.text[start : start + 1]
        if (is_talk or separator == b">") and opener in b"\\\"'":
            self.source.require_whole()  # the excerpt took the quote for the beginning of a value
        if is_talk:
            return start
        if separator != b">" and (opener in b"\\\"'[{" or (quote and separator == b":")):
            if end := self._literal(start, stop, name, quote):
                return end
            if quote.endswith(b'"'):
                return start
        if in_a_sentence and rule is SECRET and "pass" not in name.lower() and _PROSE.match(self.text, start, stop):
            return start
        return self._unquoted(start, stop, rule)

    def _on_option(self, site: re.Match[bytes], stop: int) -> int:
        name, start = decode(site["option_key"]), site.end()
        end = self.text[start : start + 1] in b"\\\"'" and self._literal(start, stop, name, b"")
        return end or self._unquoted(start, stop, self.scanner.rules.at(name))

    def _on_pair(self, site: re.Match[bytes], stop: int) -> int:
        """A header as HTTP libraries list it: ``["Cookie", "…"]``."""
        name, quote = decode(site["pair_key"]), bare_quote(site["pair_quote"])
        value = _QUOTE.match(self.text, site.end(), stop) and self.source.value(site.end(), stop, quote)
        if (
            value
            and _END_OF_A_PAIR.match(self.text, value.after, stop)
            # On its own, ["password", "user"] is a list of names.
            and (site["among_pairs"] or not _IDENTIFIER.fullmatch(self.text, value.start, value.end))
        ):
            self.visit(value, name, self.scanner.rules.at(name), quote)
            return value.after
        self.source.require_whole()
        return site.start("pair_key")

    def _on_heading(self, site: re.Match[bytes], stop: int) -> int:
        self.source.require_whole()
        grid, at = Grid(self.source, site.start(), stop), site.start() + 1
        names = [snake_case(heading) for heading in grid.headings]
        of_people = any(map(_PERSONAL.fullmatch, names))
        rules = [self.scanner.rules.at(name) or (NAME if name == "name" and of_people else None) for name in names]
        if not any(rules):
            return at
        for column, cell in grid.cells():
            if rules[column]:
                self.prose(at, cell.start)
                self.visit(cell, "", rules[column], b"")
                at = cell.end
        return at

    def _on_person(self, site: re.Match[bytes], stop: int) -> int:
        name, quote = decode(site["person_key"]), bare_quote(site["person_quote"])
        return self._literal(site.start("person_value"), stop, name, quote) or site.end()

    def _literal(self, start: int, stop: int, name: str, quote: bytes) -> int | None:
        value = self.source.value(start, stop, quote)
        if value:
            self.visit(value, name, self.scanner.rules.at(name), quote)
        return value.after if value else None

    def _unquoted(self, start: int, stop: int, rule: Rule | None) -> int:
        end = rule.unquoted_end(self.text, start, stop) if rule else None
        if rule is None or end is None:
            return start
        if self.text.startswith(b"-----BEGIN", start) or (
            rule.label == "secret" and end - start <= LONGEST_JUDGED and _NOT_A_SECRET.fullmatch(self.text, start, end)
        ):
            return start
        if rule.action == "pseudonym":
            return end if self._replace_text(start, end, rule) else start
        self.visit(Value("string", start, end, end), "", rule, b"")
        return end

    # Sites that are known by their neighbours

    def _on_object(self, site: re.Match[bytes], stop: int) -> int:
        return self._visit_object(self.source.value(site.start(), stop, site["object_quote"]), site, "object_quote")

    def _on_member(self, site: re.Match[bytes], stop: int) -> int:
        self.source.require_whole()
        quote, start = site["member_quote"], site.start()
        for _ in range(_MAX_BRACES_BACK):
            if (start := self.text.rfind(b"{", self.floor, start)) < 0:
                break
            so_far = self.source.value(start, site.end(), quote)
            if so_far and any(key and key.start == site.end("member_quote") for key, _ in so_far.members):
                while self.edits and self.edits[-1][0] >= start:
                    self.edits.pop()
                return self._visit_object(self.source.value(start, stop, quote), site, "member_quote")
        value = self.source.value(site.start(), stop, quote, inside_object=True)
        return self._visit_object(value, site, "member_quote")

    def _visit_object(self, value: Value | None, site: re.Match[bytes], quote_group: str) -> int:
        if value:
            self.visit(value, "", None, bare_quote(site[quote_group]))
        self.floor = max(value.after if value else 0, site.end(quote_group))
        return self.floor

    def _on_think_tag(self, site: re.Match[bytes], stop: int) -> int:
        start = site.end()
        following = self.text.find(site[0], start, stop)
        closing = self.text.find(b"</%b>" % site["tag"], start, stop if following < 0 else following)
        if closing >= 0 and self.source.end_of_prose(start, closing) == closing:
            end = closing
        else:
            # A reply that was cut short begins with the tag. Anywhere else, a lone tag is only being talked about.
            self.source.require_whole()
            if site.start() and self.text[site.start() - 1] != ord('"'):
                return start
            end = self.source.end_of_prose(start, stop)
        self.edits.append((start, end, b""))
        return end
