"""Starting and stopping the servers that `make engines` installs."""

import os
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx

FOLDER = Path(os.environ.get("ENGINES", Path(__file__).parents[2] / ".engines")).resolve()
PROGRAMS = {
    "ollama": FOLDER / "ollama/bin/ollama",
    "llama.cpp": FOLDER / "llama.cpp/bin/llama-server",
}
MODEL = "smolvlm"
_START_SECONDS = 120


def weights_folder(size: str) -> Path:
    return FOLDER / f"smolvlm-{size}"


def is_installed(engine: str, size: str) -> bool:
    return PROGRAMS[engine].exists() and (weights_folder(size) / "Modelfile").exists()


def free_port() -> int:
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return int(listener.getsockname()[1])


@contextmanager
def serving(engine: str, size: str = "500M", port: int | None = None) -> Iterator[str]:
    """The base URL of a server on loopback that has SmolVLM under the name `MODEL`."""
    if not is_installed(engine, size):
        raise SystemExit(f"{FOLDER} lacks {engine} or SmolVLM-{size}. Run `make engines`.")
    port, program, weights = port or free_port(), PROGRAMS[engine], weights_folder(size)
    root = f"http://127.0.0.1:{port}"
    if engine == "llama.cpp":
        files: list[str | Path] = [
            "--model",
            weights / "model.gguf",
            "--mmproj",
            weights / "mmproj.gguf",
        ]
        settings = f"--host 127.0.0.1 --port {port} --alias {MODEL} --threads {_cores()}".split()
        with _running([program, *files, *settings], {}, f"{root}/health"):
            yield f"{root}/v1"
        return
    home = FOLDER / f"ollama-{size}"
    variables = {"HOME": str(home), "OLLAMA_MODELS": str(home / "models")}
    variables |= {"OLLAMA_HOST": root, "OLLAMA_NO_CLOUD": "1"}
    with _running([program, "serve"], variables, f"{root}/api/version"):
        if not httpx.get(f"{root}/api/tags").json()["models"]:
            # By itself it counts the host's cores, which may be far more than we may use.
            recipe, text = home / "Modelfile", (weights / "Modelfile").read_text()
            recipe.write_text(
                f"{text.replace('./', f'{weights}/')}PARAMETER num_thread {_cores()}\n"
            )
            create: list[str | Path] = [program, "create", MODEL, "--file", recipe]
            subprocess.run(create, env=os.environ | variables, check=True, capture_output=True)
        yield f"{root}/v1"


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def _running(command: list[str | Path], variables: dict[str, str], health: str) -> Iterator[None]:
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(command, env=os.environ | variables, stdout=log, stderr=log)
        try:
            deadline = time.monotonic() + _START_SECONDS
            while not _is_up(health):
                if process.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    raise RuntimeError(
                        f"{command[0]} did not start:\n{log.read().decode()[-2000:]}"
                    )
                time.sleep(0.1)
            yield
        finally:
            process.terminate()  # Ollama then ends the process that it started for the model
            process.wait()


def _is_up(url: str) -> bool:
    try:
        return httpx.get(url).is_success
    except httpx.TransportError:
        return False
