import pytest
from hypothesis import given
from hypothesis import strategies as st

from analysis.report.escaping import from_spreadsheet_safe, latex, markdown, spreadsheet_safe


@given(st.text("'=+-@\t\r\n a1", max_size=6))
def test_spreadsheet_text_is_never_a_formula_and_comes_back_exactly(text):
    safe = spreadsheet_safe(text)
    assert not safe.lstrip().startswith(("=", "+", "-", "@"))
    assert from_spreadsheet_safe(safe) == text


@pytest.mark.parametrize("text", ["", "boston", "a-b", '{"rate": -1}', "it's"])
def test_ordinary_text_is_left_alone(text):
    assert spreadsheet_safe(text) == text == from_spreadsheet_safe(text)


def test_latex():
    assert latex("R&D_1 100% \\x{y}\n$") == r"R\&D\_1 100\% \textbackslash{}x\{y\} \$"
    assert latex("[a] *") == "{[}a] {*}"
    assert latex("<a|b> ~^#") == r"\ensuremath{<}a\textbar{}b\ensuremath{>} \textasciitilde{}\^{}\#"


def test_markdown():
    assert markdown("a|b <i> [x](y) *z*\n_w_") == r"a\|b \<i\> \[x\](y) \*z\* \_w\_"
    assert markdown("my_method") == "my_method"
