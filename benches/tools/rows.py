"""What is compared: for each row, our program, its peers and the measure."""

from dataclasses import dataclass

from measures import Memory, SelfTimed, UnderLoad, bytes_per_connection, peak_mib
from programs import OURS
from servers import ROOT, Transport


@dataclass
class Row:
    example: str
    peers: list[str]
    measure: UnderLoad | Memory | SelfTimed
    # The same for every contender. `{upstream}` is the address of `origin`.
    arguments: str = "{addr}"
    over: Transport = "tcp"
    # A server for the contenders to call. It shares the load's core, and is not counted.
    origin: str | None = None
    # Whether a figure for latency means anything here.
    shows_p99: bool = False

    @property
    def contenders(self) -> list[str]:
        return [f"{OURS} {self.example}", *self.peers]

    @property
    def programs(self) -> list[str]:
        load = [] if isinstance(self.measure, SelfTimed) else [self.measure.load]
        return [*self.contenders, *load, *filter(None, [self.origin])]


def load(words: str) -> UnderLoad:
    return UnderLoad(f"load {words}")


def http_load(kind: str, connections: int, size: int = 0, transport: str = "tcp") -> UnderLoad:
    return UnderLoad(f"http_load {kind} {connections} {size} {transport}")


def h2_load(kind: str, streams: int, size: int = 0, transport: str = "tcp") -> UnderLoad:
    return UnderLoad(f"h2_load {kind} 8 {streams} {size} {transport}")


def h2_body(kind: str, streams: int, size: int) -> Row:
    return Row("bodies", ["hyper_bodies h2"], h2_load(kind, streams, size))


def h2_client(size: int, lanes: int, each: int) -> Row:
    arguments = f"{{upstream}} {size} {lanes} {each} h2"
    return Row("client", ["hyper_client"], ONE_CORE, arguments, origin=f"{OURS} bodies")


def micro(bench: str, count: int, peers: list[str], measure: SelfTimed) -> Row:
    return Row("micro", peers, measure, f"{bench} {count}")


def body(kind: str, size: str) -> Row:
    # Which way of writing suits hyper depends on the size of the pieces, so both take part.
    modes = ["vectored", "flat"] if kind in ("chunks", "fields") else ["vectored"]
    peers = [f"hyper_bodies {mode}" for mode in modes]
    return Row("bodies", peers, http_load(kind, *SIZES[size]))


def over_tls(example: str, peer: str, measure: UnderLoad) -> Row:
    return Row(example, [peer], measure, "{addr} {identity}")


def client(size: int, lanes: int, each: int) -> Row:
    arguments = f"{{upstream}} {size} {lanes} {each}"
    return Row("client", ["hyper_client"], ONE_CORE, arguments, origin="hyper_bodies vectored")


def relay(example: str, peers: list[str], measure: UnderLoad) -> Row:
    return Row(example, peers, measure, "{addr} http://{upstream}", origin=f"{OURS} hello")


# A body's name, the connections that carry it, and its bytes.
SIZES = {"0": (128, 0), "4k": (128, 4 << 10), "1m": (8, 1 << 20), "100m": (1, 100 << 20)}
NOT_EMPTY = list(SIZES)[1:]
TIMER_COUNTS = {"10k": 10**4, "100k": 10**5, "1m": 10**6, "10m": 10**7}
CONNECTIONS = {"1": 1, "128": 128, "10k": 10_000}

ONE_CORE, TWO_CORES = SelfTimed(), SelfTimed(both_cores=True)
ROUND_TRIP = SelfTimed(both_cores=True, by_wall_time=True)
THREADS = ["libuv_micro", "tokio_micro"]
HTTP = ["node http", "hyper flush", "may http", "floor http"]
ECHO = ["node echo", "tokio echo", "libuv echo"]
SIMULATORS = ["madsim", "turmoil 10", "turmoil 1"]
HELLO_JS = ROOT / "examples/mini-node/programs/hello.js"
UNIX = ["tokio unix", "libuv echo"]
NGINX_FILES = ["nginx files", "nginx files-on-threads"]

ROWS = {
    **{
        f"{bench}-{name}": micro(bench, count, ["tokio_micro"], ONE_CORE)
        for bench in ("timer-cancel", "timer-reset", "timer-fire")
        for name, count in TIMER_COUNTS.items()
    },
    "defer": micro("defer", 10**6, ["calloop"], ONE_CORE),
    "post": micro("post", 10**6, THREADS, TWO_CORES),
    "pingpong": micro("pingpong", 3000, THREADS, ROUND_TRIP),
    "pool": micro("pool", 3000, THREADS, ROUND_TRIP),
    "pool-64": micro("pool-64", 32_000, THREADS, ROUND_TRIP),
    # Small requests.
    "http": Row("hello", HTTP, load("http 128 1")),
    "http-browser": Row("hello", HTTP, load("browser 128 1")),
    "http-pipelined": Row("hello", HTTP, load("http 128 16")),
    "http-close": Row("hello", ["hyper http", "nginx hello"], load("close 128 1")),
    "http-40-fields": body("fields", "0"),
    "http-async": Row("hello_async", [f"{OURS} hello", "hyper flush"], load("http 128 1")),
    "http-async-pipelined": Row(
        "hello_async", [f"{OURS} hello", "hyper flush"], load("http 128 16")
    ),
    "axum": Row("axum-example", ["axum http"], load("http 128 1")),
    **{
        f"connections-{name}": Row(
            "hello", ["hyper flush", "may http"], load(f"http {count} 1"), shows_p99=True
        )
        for name, count in CONNECTIONS.items()
    },
    "mini-node": Row("mini-node", ["node-script"], load("http 128 1"), f"{HELLO_JS} {{addr}}"),
    # Bodies.
    **{f"down-{size}": body("whole", size) for size in SIZES},
    **{f"down-chunks-{size}": body("chunks", size) for size in NOT_EMPTY},
    **{f"up-{size}": body("count", size) for size in SIZES},
    **{f"up-chunks-{size}": body("count-chunks", size) for size in NOT_EMPTY},
    "up-collected-1m": body("collect", "1m"),
    **{
        f"file-{size}": Row(
            "static_files", NGINX_FILES, http_load("file", *SIZES[size]), "{addr} {files}"
        )
        for size in NOT_EMPTY
    },
    "tls-hello": over_tls("https", "hyper http", http_load("hello", 64, 0, "tls")),
    "tls-handshake": over_tls("https", "hyper http", http_load("hello", 16, 0, "handshakes")),
    "tls-down-1m": over_tls(
        "bodies", "hyper_bodies vectored", http_load("whole", *SIZES["1m"], "tls")
    ),
    "tls-up-1m": over_tls(
        "bodies", "hyper_bodies vectored", http_load("count", *SIZES["1m"], "tls")
    ),
    # The client, alone and inside a server.
    "client-small": client(12, lanes=64, each=100),
    "client-1m": client(1 << 20, lanes=8, each=20),
    "upstream": relay("upstream", ["node upstream", "hyper_upstream http"], http_load("hello", 64)),
    "proxy": relay("proxy", ["nginx proxy"], load("http 128 1")),
    # HTTP/2.
    "h2": Row("hello", ["hyper h2"], h2_load("hello", 32)),
    "h2-down-4k": h2_body("whole", 32, 4 << 10),
    "h2-down-1m": h2_body("whole", 2, 1 << 20),
    "h2-down-chunks-1m": h2_body("chunks", 2, 1 << 20),
    "h2-up-4k": h2_body("count", 32, 4 << 10),
    "h2-up-1m": h2_body("count", 2, 1 << 20),
    "h2-tls": over_tls("https", "hyper h2", h2_load("hello", 32, 0, "tls")),
    "h2-tls-down-1m": over_tls("bodies", "hyper_bodies h2", h2_load("whole", 2, 1 << 20, "tls")),
    "h2-client-small": h2_client(12, lanes=64, each=100),
    "h2-client-1m": h2_client(1 << 20, lanes=8, each=20),
    # Other protocols.
    "tcp-echo": Row("tcp_echo", ECHO, load("echo 128 64")),
    "tcp-bulk": Row("tcp_echo", ECHO, load("echo 128 65536")),
    "unix-echo": Row("tcp_echo", UNIX, load("echo 128 64"), over="unix"),
    "unix-bulk": Row("tcp_echo", UNIX, load("echo 128 65536"), over="unix"),
    "udp-echo": Row("udp_echo", ["tokio udp", "libuv udp"], load("udp 64 64"), over="udp"),
    "chat": Row("chat", ["node chat", "tokio chat", "libuv chat-batch"], load("chat 500 1")),
    "ws-echo": Row("ws_echo", ["node ws", "tungstenite echo"], load("ws 128 1")),
    "ws-fan-out": Row("ws_room", ["node ws-room", "tungstenite room"], load("ws-chat 500 1")),
    "pipeline-lines": Row(
        "line_echo", [f"{OURS} line_echo bare", "netty lines", "tokio lines"], load("line 128 64")
    ),
    "pipeline-http": Row("hello_pipeline", [f"{OURS} hello", "hyper flush"], load("http 128 1")),
    # Simulation: 64 bytes there and back, and a whole run of 5 hosts and 40 such round trips.
    "sim-round-trip": Row("simulated", SIMULATORS, ONE_CORE, "round-trip 100000"),
    "sim-seed": Row("simulated", SIMULATORS, ONE_CORE, "seed 1000"),
    # Memory.
    "idle-memory": Row(
        "hello",
        ["node http", "hyper http", "nginx hello"],
        Memory("load idle 10000 1", bytes_per_connection, "B"),
    ),
    "h2-idle-memory": Row(
        "hello", ["hyper h2"], Memory("h2_load hello 10000 1 0 tcp", bytes_per_connection, "B")
    ),
    "ws-idle-memory": Row(
        "ws_echo",
        ["node ws", "tungstenite echo"],
        Memory("load ws-idle 10000 1", bytes_per_connection, "B"),
    ),
    "delayed": Row(
        "delayed_db",
        ["node delayed", "hyper delayed"],
        Memory("load once 10000 1", peak_mib, "MiB"),
    ),
}
