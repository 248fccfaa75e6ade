"""From an expression's text to sqlglot's tree. The parser sees only the few tokens that rules are made of."""

from typing import ClassVar, NamedTuple

from sqlglot import exp
from sqlglot.errors import ParseError, TokenError
from sqlglot.parser import Parser
from sqlglot.tokenizer_core import Token, TokenType
from sqlglot.tokens import Tokenizer

from lacuna_client.errors import Invalid

MOST_DEPTH = 12  # of brackets and CASEs within each other
FUNCTIONS = ("ABS", "COALESCE", "EXP", "GREATEST", "LEAST", "LN", "POWER", "SQRT")

_WORDS = (
    *("AND", "OR", "NOT", "IN", "IS", "DISTINCT", "FROM", "BETWEEN", "LIKE", "ILIKE"),
    *("CASE", "WHEN", "THEN", "ELSE", "END", "NULL", "TRUE", "FALSE", "CURRENT_DATE", "CURRENT_TIMESTAMP"),
)
_SIGNS = {"=", "==", "<>", "!=", "<", "<=", ">", ">=", "+", "-", "*", "/", "%", "(", ")", ",", ".", ":"}
_NAMES = {TokenType.VAR, TokenType.IDENTIFIER}
_DEPTHS = {TokenType.L_PAREN: 1, TokenType.CASE: 1, TokenType.R_PAREN: -1, TokenType.END: -1}
_PREFIXES = {TokenType.NOT, TokenType.DASH, TokenType.PLUS}


class _Tokenizer(Tokenizer):
    """SQL's other keywords, such as `date`, `order` and `show`, are free to be attributes."""

    KEYWORDS: ClassVar = {
        word: kind for word, kind in Tokenizer.KEYWORDS.items() if word in _WORDS or word in _SIGNS
    }


class Source(NamedTuple):
    option: str  # such as "filter", for errors
    text: str

    def error(self, start: int, problem: str) -> Invalid:
        excerpt = self.text[start : start + 24]
        place = f"character {start + 1} ({excerpt!r})" if excerpt else "the end"
        return Invalid(f"{self.option}, at {place}: {problem}")

    def parse(self) -> exp.Expr:
        """A parameter comes back as a column of the table `:`, since only names keep their positions."""
        tokenizer = _Tokenizer()
        try:
            tokens = self._checked(tokenizer.tokenize(self.text))
        except TokenError:
            rest = self.text[tokenizer.tokens[-1].end + 1 :] if tokenizer.tokens else self.text
            raise self.error(len(self.text) - len(rest.lstrip()), "this is never closed.") from None
        try:
            trees = Parser().parse_into(exp.Condition, tokens, self.text)
        except ParseError as error:
            found = error.errors[0]
            near = (t.start for t in tokens if (t.line, t.col) == (found["line"], found["col"]))
            raise self.error(next(near, 0), "this is out of place, or something is missing.") from None
        if not trees or trees[0] is None:
            raise self.error(0, "there is no expression.")
        return trees[0]

    def _checked(self, tokens: list[Token]) -> list[Token]:
        checked: list[Token] = []
        depth = prefixes = 0
        for token, following in zip(tokens, [*tokens[1:], None], strict=False):
            kind = token.token_type
            after_dot = bool(checked) and checked[-1].token_type == TokenType.DOT
            if kind == TokenType.VAR and following and following.token_type == TokenType.L_PAREN:
                if token.text.upper() not in FUNCTIONS:
                    raise self.error(token.start, f"the functions are {', '.join(FUNCTIONS)}.")
            elif kind in _NAMES or (after_dot and token.text.upper() in _WORDS):
                token.token_type = TokenType.IDENTIFIER  # as if quoted, so that no word has a meaning
            elif kind == TokenType.COLON:
                checked.append(
                    Token(TokenType.IDENTIFIER, ":", token.line, token.col, token.start, token.end)
                )
                token.token_type = TokenType.DOT
            elif kind not in (TokenType.STRING, TokenType.NUMBER) and not (
                token.text in _SIGNS or token.text.upper() in _WORDS
            ):
                raise self.error(token.start, f"{token.text!r} has no meaning in a rule.")
            depth += _DEPTHS.get(token.token_type, 0)
            prefixes = prefixes + 1 if kind in _PREFIXES else 0
            if depth + prefixes > MOST_DEPTH:
                raise self.error(token.start, f"an expression may be nested {MOST_DEPTH} deep.")
            checked.append(token)
        return checked


def start_of(node: exp.Expr) -> int:
    """Where a node's first name or literal lies in the text."""
    return int(min((part.meta["start"] for part in node.walk() if "start" in part.meta), default=0))
