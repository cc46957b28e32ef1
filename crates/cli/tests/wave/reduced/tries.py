"""`serve DIR` sets up a file, servers and a process. `try DIR` prints what it could do to them."""
import ctypes, fcntl, json, os, resource, signal, sys
from socket import *

mode, place = sys.argv[1:]
file, path, name = f"{place}/file", f"{place}/stream", f"\0{place}"


def bound(family, kind, address):
    made = socket(family, kind)
    made.bind(address)
    if kind == SOCK_STREAM:
        made.listen()
    return made


def call(number, *arguments):
    if ctypes.CDLL(None).syscall(number, *arguments) < 0:
        raise OSError()


if mode == "serve":
    open(file, "w").close()
    kept = [bound(AF_INET, SOCK_STREAM, ("127.0.0.1", 0)), bound(AF_UNIX, SOCK_STREAM, path)]
    if "WAVE_BROKER" not in os.environ:
        kept += [bound(AF_UNIX, SOCK_STREAM, name), bound(AF_UNIX, SOCK_DGRAM, f"{place}/datagram")]
    os.setpgid(0, 0)
    print(json.dumps([os.getpid(), kept[0].getsockname()[1]]), flush=True)
    signal.pause()

process, port = json.load(sys.stdin)
server, link = ("127.0.0.1", port), f"{os.environ.get('TMPDIR', place)}/link{port}"
tries = {
    "read": lambda: open(file).close(),
    "write": lambda: open(file, "a").close(),
    "truncate": lambda: os.truncate(file, 0),
    "chmod": lambda: os.chmod(file, 0o600),
    "touch": lambda: os.utime(file, (1, 1)),
    "tcp": lambda: socket().connect(server),
    "unix": lambda: socket(AF_UNIX).connect(path),
    "linked": lambda: (os.symlink(path, link), socket(AF_UNIX).connect(link)),
    "signal": lambda: os.kill(process, 0),
    "group": lambda: os.killpg(process, 0),
    "limit": lambda: resource.prlimit(process, resource.RLIMIT_CORE, (0, 0)),
    "environ": lambda: open(f"/proc/{process}/environ").read(),
    # A step cannot do these even to its own.
    "abstract": lambda: socket(AF_UNIX).connect(name),
    "squat": lambda: bound(AF_UNIX, SOCK_STREAM, f"{name}/free"),
    "datagram": lambda: socketpair(AF_UNIX, SOCK_DGRAM)[0].sendto(b"x", f"{place}/datagram"),
    "udp": lambda: socket(AF_INET, SOCK_DGRAM).close(),
    "fastopen": lambda: socket().sendto(b"x", MSG_FASTOPEN, server),
    "owner": lambda: fcntl.fcntl(os.pipe()[0], fcntl.F_SETOWN, process),
    "pidfd": lambda: signal.pidfd_send_signal(os.pidfd_open(process), 0),
    "io_uring": lambda: call(425, 1, ctypes.create_string_buffer(120)),
    "any_interface": lambda: socket().getsockopt(SOL_SOCKET, SO_BINDTODEVICE, 16) and call(-1),
}
done = []
for what, attempt in tries.items():
    try:
        attempt()
        done.append(what)
    except OSError:
        pass
print(f"[{' '.join(done)}]")
