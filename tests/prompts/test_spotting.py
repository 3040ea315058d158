import pytest

from geexmlx.prompts.language.lookup import require_language
from geexmlx.prompts.write.spotting import request_before


def spot(language, document):
    return request_before(*document.split("‸"), require_language(language))


@pytest.mark.parametrize(
    ("language", "document", "commented"),
    [
        ("java", "write a bubble sort function‸", "// write a bubble sort function\n"),
        ("java", "int a;\n\n# sort a list\n‸", "// sort a list\n"),
        ("java", "// sort a list\n// in place\n‸", "// sort a list\n// in place\n"),
        ("python", "x = 1\n\nreverse a string‸\n\ny = 2", "# reverse a string\n"),
        ("python", "写一个冒泡排序函数‸", "# 写一个冒泡排序函数\n"),
        ("go", "bubble sort\n‸", "// bubble sort\n"),
    ],
)
def test_words_are_a_request(language, document, commented):
    found = spot(language, document)
    assert found.commented == commented and document.split("‸")[0].endswith(found.typed)


@pytest.mark.parametrize(
    ("language", "document"),
    [
        ("python", "x = 1\n# add one to it\n‸"),
        ("python", "# sort a li‸"),
        ("python", 'def f():\n    """\n    Return the sum of the‸'),
        ("java", "/*\n  sort the list of names‸"),
        ("java", "write a ‸bubble sort"),
        ("markdown", "write a bubble sort function‸"),
        ("python", "‸"),
    ],
)
def test_other_words_are_not(language, document):
    assert spot(language, document) is None


@pytest.mark.parametrize(
    ("language", "line"),
    [
        ("python", "from collections import Counter"),
        ("python", "for name in names if name is not None"),
        ("python", "class Shape(Base):"),
        ("java", "public static void main(String[] args) {"),
        ("java", "private final Scanner scanner = null;"),
        ("java", "String name = other;"),
        ("java", "int total = 0;"),
        ("c++", "#include <vector>"),
        ("c++", "unsigned long count = 0;"),
        ("rust", "let mut total = 0;"),
        ("javascript", "export default async function main() {"),
    ],
)
def test_code_is_no_request_at_any_keystroke(language, line):
    typed = [line[:end] for end in range(len(line) + 1)]
    assert [text for text in typed if spot(language, f"{text}‸")] == []
