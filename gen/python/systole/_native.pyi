from os import PathLike

from .arguments import NativeData, Progress, Request

VERSION: str

class Network:
    def __new__(cls, folder: PathLike[str]) -> Network: ...  # noqa: PYI034
    def predict(self, data: NativeData, float: bool) -> tuple[list[tuple[str, list[int], bytearray]], str | None]: ...

def plan(request: Request) -> tuple[str, str]: ...
def build(
    request: Request, folder: PathLike[str], hardware_from: PathLike[str] | None, frames: int | None, watcher: Progress
) -> None: ...
def simulate(
    folder: PathLike[str],
    data: str | None,
    frames: int | None,
    stalls: bool,
    waveform: tuple[str, int, int] | None,
    watcher: Progress,
) -> None: ...
def tune(request: Request, max_loss: float, output: PathLike[str], watcher: Progress) -> None: ...
def command(arguments: list[str]) -> int: ...
def set_program(path: str) -> None: ...
