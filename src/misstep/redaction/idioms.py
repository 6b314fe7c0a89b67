"""The ways in which commands, code, SQL and settings lead up to a secret, other than as a name and a value.

Each pattern ends where the secret, or its quote, begins. Like those in ``values``, they suit RE2 and ``re`` alike.
"""

from misstep.redaction.syntax import LINE_BREAK, QUOTE, SPACE, WORD_START

SECRET_NAME = "(?:authorization|cookie|password|token|secret|api[_ -]?key)"
_CREDENTIAL = r"[\w.-]*(?i:password|passwd|secret|(?:access|auth|api|bot)[_-]?token|(?:api|access|secret)[_-]?key)"
_ARGUMENT = r" [\w.@=/:$-]+"

#: What follows is a secret, in quotes or not.
BEFORE_A_WORD = "|".join(
    (
        rf"{WORD_START}(?:sshpass -p ?|(?:mysql|mysqldump|mysqladmin|mariadb)(?:{_ARGUMENT}){{0,8}} -p)",
        rf"{WORD_START}(?:(?P<setting>requirepass|masterauth) |machine [\w.-]+{SPACE}login [\w.@+-]+{SPACE}password +)",
        rf"{WORD_START}(?:ENV|setenv|setx|(?:config|configure) set) {_CREDENTIAL} +",
        rf"{WORD_START}name: {_CREDENTIAL}{LINE_BREAK} +value: ",  # Kubernetes
        rf"; name={QUOTE}{_CREDENTIAL}{QUOTE}{LINE_BREAK}{LINE_BREAK}",  # a part of a form
        rf"textbox {QUOTE}(?:\w+ )?{_CREDENTIAL}{QUOTE}(?: \[[\w=]+\])*(?:: | value=)",  # an accessibility tree
    )
)
#: What follows is a secret if it is in quotes.
BEFORE_A_STRING = "|".join(
    (
        r"(?:IDENTIFIED|(?P<identified>[Ii]dentified))(?i: (?:with \w+ )?by )",  # in small letters, it may be prose
        r"(?i:pass(?:word|code|phrase) (?:(?:is|was|to):? )?|api key (?:is|was):? )",
        rf"{WORD_START}(?:auth=|BasicAuth)\({QUOTE}[\w.@+-]+{QUOTE}, ?",
        rf"{WORD_START}(?:set|with)_?(?i:password|api_?key)\(",
        rf"(?i:password)[\w\]]*{QUOTE}\)\.(?:fill|type|send_?[kK]eys)\(",
        rf"\.(?:fill|type)\({QUOTE}[\w#.\[= -]*(?i:password)[\w\]]*{QUOTE}, ?",
    )
)
