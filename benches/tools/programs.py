"""How each contender is built and started.

A contender is a program and its mode, such as `hyper flush`. Ours are `tidewheel EXAMPLE`.
"""

import subprocess
from collections.abc import Iterable
from pathlib import Path

from servers import BUILT, PEERS, ROOT

OURS = "tidewheel"
# Examples that are packages of their own.
PACKAGES = {"axum-example", "mini-node"}
# Peers that are a package of their own, which has its own compiler flags.
SIMULATORS = {"madsim", "turmoil"}
IDENTITY, FILES = BUILT / "identity.pem", BUILT / "files"

NETTY_PARTS = ("common", "buffer", "resolver", "transport", "codec")
CLASS_PATH = ":".join([str(BUILT), *(f"/usr/share/java/netty-{part}.jar" for part in NETTY_PARTS)])
INTERPRETED = {
    "netty": ["java", "-XX:+UseSerialGC", "-cp", CLASS_PATH, "LineEcho"],
    "node": ["node", f"{PEERS}/node.mjs"],
    "node-script": ["node"],
}
# The seconds of load that a just-in-time compiler gets before anything is measured.
WARM_UP = {"netty": 5.0, "node": 1.0, "node-script": 3.0}
C_SOURCES = {
    "floor": PEERS / "floor.c",
    "libuv": PEERS / "libuv.c",
    "libuv_micro": PEERS / "libuv_micro.c",
    "load": ROOT / "benches/tools/load.c",
}
MAKE_IDENTITY = (
    "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost"
    " -addext subjectAltName=DNS:localhost -addext basicConstraints=CA:FALSE"
)


def command(contender: str, arguments: list[str]) -> list[str]:
    program, *mode = contender.split()
    if program == OURS:
        folder = "release" if mode[0] in PACKAGES else "release/examples"
        return [f"{ROOT}/target/{folder}/{mode[0]}", *arguments, *mode[1:]]
    if program == "nginx":
        return ["nginx", "-e", "stderr", "-p", ".", "-c", f"{mode[0]}.conf"]
    if program in SIMULATORS:
        return [f"{BUILT}/simulators/release/{program}", *arguments, *mode]
    folder = "" if program in C_SOURCES else "release"
    return [*INTERPRETED.get(program, [str(BUILT / folder / program)]), *mode, *arguments]


def run(*words: str | Path) -> None:
    subprocess.run(words, cwd=ROOT, check=True)


def build(contenders: Iterable[str]) -> None:
    """Builds only what is asked for, since each Rust program takes a while to link."""
    named = [contender.split() for contender in contenders]
    examples = {words[1] for words in named if words[0] == OURS}
    programs = {words[0] for words in named} - {OURS, "nginx"}
    cargo = ["cargo", "build", "--quiet", "--release"]
    BUILT.mkdir(parents=True, exist_ok=True)

    if plain := examples - PACKAGES:
        run(*cargo, "--all-features", *(f"--example={name}" for name in plain))
    for package in examples & PACKAGES:
        run(*cargo, "--package", package)
    if in_rust := programs - {*C_SOURCES, *INTERPRETED, *SIMULATORS}:
        places = ["--manifest-path", f"{PEERS}/Cargo.toml", "--target-dir", str(BUILT)]
        run(*cargo, *places, *(f"--bin={name}" for name in in_rust))
    if programs & SIMULATORS:
        # Cargo looks for its flags from the folder that it runs in.
        words = [*cargo, "--target-dir", f"{BUILT}/simulators"]
        subprocess.run(words, cwd=PEERS / "simulators", check=True)
    for name in programs & set(C_SOURCES):
        libraries = ["-luv"] if name.startswith("libuv") else []
        run("cc", "-O3", "-flto", "-o", BUILT / name, C_SOURCES[name], *libraries)
    if "node" in programs:
        run("npm", "install", "--silent", "--prefix", PEERS)
    if "netty" in programs:
        run("javac", "-cp", CLASS_PATH, "-d", BUILT, PEERS / "LineEcho.java")


def make_identity() -> None:
    words = [*MAKE_IDENTITY.split(), "-keyout", str(IDENTITY), "-out", str(IDENTITY)]
    subprocess.run(words, check=True, capture_output=True)


def make_file(size: int) -> None:
    """What `GET /file/SIZE` serves: the pattern of benches/subjects/shared/bodies.rs."""
    path = FILES / "file" / str(size)
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes((bytes(range(251)) * (size // 251 + 1))[:size])
