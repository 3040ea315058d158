import random

import pytest

from geexmlx import GeexError
from geexmlx.text.textfile import decode_text


@pytest.mark.parametrize("encoding", ["gb18030", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize(
    "text",
    ["写一个冒泡排序函数", "# 计算 平均 成绩\nx = 1\n", "寫一個氣泡排序函數，並列印結果\n"],
)
def test_chinese_without_a_mark_is_read(text, encoding):
    assert decode_text(text.encode(encoding), "It") == text


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("# Сортировка массива\nx = 1\n", "cp1251"),
        ("# пузырьки сортировка\n", "cp1251"),
        ("# 배열을 정렬하는 함수\n", "euc-kr"),
        ("# Größe für Bücher\n", "latin-1"),
        ("# été_x = légende\n", "cp1252"),
    ],
)
def test_other_legacy_encodings_are_refused_and_not_garbled(text, encoding):
    with pytest.raises(GeexError, match="Save it as UTF-8"):
        decode_text(text.encode(encoding), "It")


def test_noise_is_refused():
    for seed in range(200):
        with pytest.raises(GeexError):
            decode_text(random.Random(seed).randbytes(64), "It")
