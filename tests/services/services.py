"""Installs and runs the servers that tests and benchmarks need: a Kafka broker and an S3 server.

    services.py install
    services.py kafka [FOLDER]
    services.py s3 [FOLDER]

A server listens on loopback only. When it is ready it prints one line of JSON that says how to reach it, and it
is killed when standard input closes, so it cannot outlive its caller. Started again in the same folder, it has
the same data and the same ports.
"""

import argparse
import contextlib
import fcntl
import json
import os
import random
import shutil
import socket
import subprocess
import sys
import time
import urllib.request
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

HERE = Path(__file__).resolve().parent
HOME = Path.home() / ".cache" / "tailrace" / "services"
POM = HERE / "pom.xml"
JARS = HOME / "kafka"
MINIO = HOME / "minio" / "bin" / "minio"
HOST = "127.0.0.1"
USER, PASSWORD, BUCKET = "tester", "not-a-real-secret", "bucket"
START_SECONDS = 180


def install() -> None:
    HOME.mkdir(parents=True, exist_ok=True)
    with (HOME / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        # The copy of the POM records what the jars were fetched for.
        fetched = JARS / "pom.xml"
        if not fetched.exists() or fetched.read_bytes() != POM.read_bytes():
            shutil.rmtree(JARS, ignore_errors=True)
            goal = ["dependency:copy-dependencies", f"-DoutputDirectory={JARS}"]
            subprocess.run(
                ["mvn", "--batch-mode", "--quiet", "--file", POM, *goal], check=True, stdout=sys.stderr
            )
            shutil.copy(POM, fetched)
        if not minio().exists():
            conda = shutil.which("micromamba") or shutil.which("conda")
            if not conda:
                sys.exit(
                    "The tests need MinIO. Put `minio` on the PATH, or `micromamba`, which will install it."
                )
            place = ["--prefix", str(MINIO.parents[1]), "--override-channels", "--channel", "conda-forge"]
            subprocess.run(
                [conda, "create", "--quiet", "--yes", *place, "minio-server"], check=True, stdout=sys.stderr
            )


def minio() -> Path:
    return Path(shutil.which("minio") or MINIO)


def is_free(port: int) -> bool:
    with socket.socket() as server, contextlib.suppress(OSError):
        server.bind((HOST, port))
        return True
    return False


def ports(folder: Path, count: int) -> list[int]:
    """Below the range that the system gives to clients, one of which could else take a port during a restart."""
    record = folder / "ports.json"
    if not record.exists():
        free = filter(is_free, random.sample(range(10_000, 32_000), 1000))
        record.write_text(json.dumps([next(free) for _ in range(count)]))
    return list(json.loads(record.read_text()))


def serve(
    command: list[str],
    environment: dict[str, str],
    log: Path,
    is_ready: Callable[[], bool],
    facts: dict[str, str],
) -> None:
    with log.open("w") as output:
        server = subprocess.Popen(
            command, env=os.environ | environment, stdin=subprocess.DEVNULL, stdout=output, stderr=output
        )
    try:
        deadline = time.monotonic() + START_SECONDS
        while not is_ready():
            if server.poll() is not None or time.monotonic() > deadline:
                sys.exit(f"{command[0]} did not start:\n{log.read_text()[-4000:]}")
            time.sleep(0.1)
        print(json.dumps(facts), flush=True)
        sys.stdin.read()
    finally:
        server.kill()
        server.wait()


def kafka(folder: Path) -> None:
    plain, secure, controller = ports(folder, 3)
    settings, key, certificate = folder / "server.properties", folder / "key.pem", folder / "certificate.pem"
    java = ["java", "-Xmx1g", "-XX:+UseSerialGC", "-cp", f"{JARS}/*"]
    if not settings.exists():
        name = ["-subj", f"/CN={HOST}", "-addext", f"subjectAltName=IP:{HOST}"]
        request = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "30", *name]
        subprocess.run([*request, "-keyout", key, "-out", certificate], check=True, capture_output=True)
        (folder / "keystore.pem").write_text(key.read_text() + certificate.read_text())
        template = (HERE / "server.properties").read_text()
        values = {
            "plain": plain,
            "secure": secure,
            "controller": controller,
            "user": USER,
            "password": PASSWORD,
        }
        settings.write_text(template.format(folder=folder, host=HOST, **values))
        user = f"SCRAM-SHA-256=[name={USER},password={PASSWORD}]"
        arguments = ["format", "--standalone", "--cluster-id", "tailrace-test-cluster0", "--add-scram", user]
        subprocess.run(
            [*java, "kafka.tools.StorageTool", *arguments, "-c", settings], check=True, capture_output=True
        )
    log = folder / "server.log"
    facts = {
        "servers": f"{HOST}:{plain}",
        "secureServers": f"{HOST}:{secure}",
        "certificate": str(certificate),
        "user": USER,
        "password": PASSWORD,
    }
    serve(
        [*java, "kafka.Kafka", str(settings)],
        {},
        log,
        lambda: "Kafka Server started" in log.read_text(),
        facts,
    )


def s3(folder: Path) -> None:
    (port,) = ports(folder, 1)
    endpoint = f"http://{HOST}:{port}"
    (folder / "data" / BUCKET).mkdir(parents=True, exist_ok=True)

    def is_ready() -> bool:
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with contextlib.suppress(OSError), direct.open(f"{endpoint}/minio/health/cluster", timeout=5):
            return True
        return False

    environment = {
        "MINIO_ROOT_USER": USER,
        "MINIO_ROOT_PASSWORD": PASSWORD,
        "MINIO_BROWSER": "off",
        "MINIO_UPDATE": "off",
        # It would else refuse a folder on the system's own disk.
        "MINIO_CI_CD": "on",
    }
    command = [str(minio()), "server", "--address", f"{HOST}:{port}", "--certs-dir", str(folder / "certs")]
    facts = {"endpoint": endpoint, "bucket": BUCKET, "user": USER, "password": PASSWORD}
    serve([*command, str(folder / "data")], environment, folder / "server.log", is_ready, facts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("install")
    servers = {"kafka": kafka, "s3": s3}
    for name in servers:
        commands.add_parser(name).add_argument(
            "folder", type=Path, nargs="?", help="default: a temporary one"
        )
    args = parser.parse_args()
    install()
    if args.command in servers:
        with TemporaryDirectory(prefix="tailrace-server-") as temporary:
            folder = args.folder or Path(temporary)
            folder.mkdir(parents=True, exist_ok=True)
            servers[args.command](folder.resolve())


if __name__ == "__main__":
    main()
