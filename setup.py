"""The C extension. Everything else is in pyproject.toml."""

from pathlib import Path

from setuptools import Extension, setup

NATIVE = Path("geexmlx/backends/cpu/native")

setup(
    ext_modules=[
        Extension(
            "geexmlx.backends.cpu._native",
            sources=sorted(map(str, NATIVE.glob("*.c"))),
            depends=sorted(map(str, NATIVE.glob("*.h"))),
            define_macros=[("Py_LIMITED_API", "0x030b0000")],
            # Without contraction, the compiler cannot round a loop's body and its tail differently.
            extra_compile_args=[
                "-O3", "-g0", "-ffp-contract=off", "-fvisibility=hidden", "-pthread", "-Wall",
                "-Wextra",
            ],
            extra_link_args=["-pthread", "-lm"],
            py_limited_api=True,
        )
    ],
    options={"bdist_wheel": {"py_limited_api": "cp311"}},
)  # fmt: skip
