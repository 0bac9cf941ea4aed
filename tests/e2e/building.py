"""For tests that build a plugin, or another library."""

import os
import shutil
import subprocess

import pytest
from harness import BINARY, BUNDLE, PATIENCE_S, toml

NVCC = shutil.which("nvcc", path=f"{os.environ['PATH']}:/usr/local/cuda/bin")
needs_compiler = pytest.mark.skipif(not shutil.which("g++"), reason="no g++")


def call(*command, timeout=3 * PATIENCE_S, **keywords):
    done = subprocess.run(
        command, capture_output=True, text=True, timeout=timeout, check=False, **keywords
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def compile_library(path, text, *options):
    path.parent.mkdir(exist_ok=True)
    call("g++", "-std=c++20", "-shared", "-fPIC", *options, "-xc++", "-", "-o", path, input=text)


def installed(folder):
    """Returns a prefix that has the program. A bundle is one; a build is installed in `folder`."""
    if not BUNDLE:
        call("cmake", "--install", BINARY.parent, "--prefix", folder)
    return BUNDLE or folder


def with_plugins(folder):
    return f"[service]\nplugin_dirs = [{toml(str(folder))}]\n"
