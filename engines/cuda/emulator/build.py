"""Turn CUDA source into a host library, and keep every build on disk."""

import hashlib
import platform
import re
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Literal

from graphmill.engines.cache import cache_folder
from graphmill.engines.cuda.device import CompileError
from graphmill.engines.cuda.signature import MAX_BLOCK, Signature, Signatures, without_comments
from graphmill.engines.errors import Refusal

_HERE = Path(__file__).parent
_FLAGS = ("-std=c++17", "-fPIC", "-fno-strict-aliasing", "-fno-exceptions", "-fcf-protection=none")
_DYNAMIC_SHARED = re.compile(
    r"\bextern\s+__shared__\s+(?:__align__\(\w+\)\s*)?(?P<type>[\w\s]+?)\s+(?P<name>\w+)\s*\[\s*\]"
)
_STATIC_SHARED = re.compile(r"(?:\bstatic\s+)?\b__shared__\b(?P<declaration>[^;]*);")


Check = Literal["addresses", "races"]
_CHECK_FLAGS: dict[Check | None, str] = {
    None: "",
    "addresses": "-g1 -fsanitize=address,alignment,bounds -fno-sanitize-recover=all",
    # Only the instrumentation: the scheduler stands in for ThreadSanitizer's library.
    "races": "-gdwarf-4 -g1 -fsanitize=thread --param=tsan-distinguish-volatile=1 "
    "--param=tsan-instrument-func-entry-exit=0 -nodefaultlibs",
}


@dataclass(frozen=True)
class Toolchain:
    check: Check | None
    portable: bool

    def runtime(self) -> Path:
        """The scheduler, shared by all kernels."""
        flags = ["-O2", "-shared"]
        if self.check == "addresses":
            flags.append("-DEMU_SANITIZE")
        if self.portable:
            flags.append("-DEMU_PORTABLE")
        return _build("runtime", '#include "runtime.cpp"\n', flags)

    def library(self, source: str, signatures: Signatures) -> Path:
        flags = ["-O1", "-shared", "-Werror=return-type"]
        flags += _CHECK_FLAGS[self.check].split()
        return _build("kernel", _translate(source, signatures), [*flags, str(self.runtime())])

    def sanitized_host(self) -> Path:
        flags = [*_CHECK_FLAGS["addresses"].split(), str(self.runtime()), "-ldl"]
        return _build("sanitized", '#include "sanitized.cpp"\n', flags)


def symbol(kernel: str) -> str:
    return f"emu_kernel_{kernel}"


def _translate(source: str, signatures: Signatures) -> str:
    code = _DYNAMIC_SHARED.sub(
        r"static \g<type>* const \g<name> = (\g<type>*)emu::dynamic_shared",
        without_comments(source),
    )
    code = _STATIC_SHARED.sub(_static_shared, code)
    entries = "".join(map(_entry, signatures.values()))
    return f'#include "builtins.h"\n#line 1 "kernel.cu"\n{code}\n{entries}'


def _static_shared(found: re.Match[str]) -> str:
    """Blocks run one at a time, so they can share a static variable."""
    declarators = re.sub(r"\[[^\]]*\]", "", found["declaration"]).split(",")
    names = [re.findall(r"\w+", declarator)[-1] for declarator in declarators]
    guards = "".join(f" emu::Shared emu_{name}(&{name}, sizeof {name});" for name in names)
    return f"static{found['declaration']};{guards}"


def _entry(signature: Signature) -> str:
    types = [f"{p.ctype}*" if p.pointer else p.ctype for p in signature.parameters]
    values = "".join(f", emu::bits<{ctype}>(emu_words[{i}])" for i, ctype in enumerate(types))
    call = f"emu::call(emu::List<{', '.join(types)}>(), ::{signature.name}{values});"
    return (
        f'extern "C" const emu::Kernel {symbol(signature.name)} = '
        f"{{[](emu::u64* emu_words) {{ {call} }}, {signature.bound or MAX_BLOCK}}};\n"
    )


@cache
def _compiler() -> tuple[str, str]:
    """The compiler, and all that decides its output besides the text and the flags."""
    path = shutil.which("g++")
    if path is None:
        raise Refusal("the CUDA emulator needs g++, which is not on the PATH")
    version = subprocess.run([path, "--version"], capture_output=True, text=True, check=True).stdout
    sources = [file.read_text() for file in sorted([*_HERE.glob("*.h"), *_HERE.glob("*.cpp")])]
    return path, "".join([platform.machine(), version, *sources])


def _build(kind: str, text: str, flags: list[str]) -> Path:
    compiler, identity = _compiler()
    digest = hashlib.sha256("\0".join([identity, text, *_FLAGS, *flags]).encode()).hexdigest()
    target = cache_folder() / "emulator" / f"{kind}-{digest[:24]}"
    if target.exists():
        return target
    target.parent.mkdir(parents=True, exist_ok=True)
    # Built in a temporary folder and then renamed, because workers may build it at the same time.
    with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
        unit, output = Path(scratch, "unit.cpp"), Path(scratch, "output")
        unit.write_text(text)
        command = [compiler, *_FLAGS, f"-I{_HERE}", str(unit), *flags, "-o", str(output)]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode:
            raise CompileError(f"g++ could not build the emulator's {kind}:\n{done.stderr}")
        output.replace(target)
    return target
