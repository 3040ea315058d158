import random
import subprocess
import sys

import pytest

from geexmlx import GeexError
from geexmlx.text.textfile import decode_text

CHINESE = ["写一个冒泡排序函数", "# 计算 平均 成绩\nx = 1\n", "寫一個氣泡排序函數，並列印結果\n"]
MISLEADING = [
    "",
    "MZ = 1\n",
    "GIF89a = 1\n",
    "\x01\x02 a\n",
    "s = '\x1b[31m ~{abcd~} +AGEAYgBj-'\n",
    "# coding: latin-1\ns = 'é'\n",
    '<meta charset="windows-1252">é',
    "# 🙂\n",
    pytest.param("x = 1\n" * 50_000 + "é", id="late"),
]


@pytest.mark.parametrize("encoding", ["gb18030", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("text", CHINESE)
def test_chinese_without_a_mark_is_read(text, encoding):
    assert decode_text(text.encode(encoding), "It") == text


@pytest.mark.parametrize("text", CHINESE + MISLEADING)
def test_unicode_is_never_taken_for_anything_else(text):
    for encoding in ("utf-8", "utf-8-sig", "utf-16", "utf-32"):
        assert decode_text(text.encode(encoding), "It") == text


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("# Сортировка массива\nx = 1\n", "cp1251"),
        ("# 배열을 정렬하는 함수\n", "euc-kr"),
        ("# 함수정의\n", "cp949"),
        ("# 配列をソートする関数\n", "cp932"),
        ("# 寫一個氣泡排序函數\n", "big5"),
        ("# Größe für Bücher\n", "latin-1"),
        ("# coding: latin-1\ns = 'é'\n", "latin-1"),
        ("# coding: gbk\n# 冒泡排序\n", "gbk"),
        ("# été_x = légende\n", "cp1252"),
    ],
)
def test_legacy_encodings_are_read(text, encoding):
    assert decode_text(text.encode(encoding), "It") == text


def test_noise_is_refused():
    for seed in range(200):
        with pytest.raises(GeexError):
            decode_text(random.Random(seed).randbytes(1024), "It")


def test_settings_and_a_model_load_no_detector(converted, home):
    home.mkdir()
    (home / "settings.toml").write_text('backend = "cpu"  # 处理器\n', encoding="utf-16")
    code = "import sys, geexmlx; geexmlx.load(sys.argv[1]).complete('a', max_tokens=1)"
    command = [sys.executable, "-c", f"{code}; print(*sys.modules)", converted("llama")]
    modules = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    assert "geexmlx.text.textfile" in modules and "chardet" not in modules
