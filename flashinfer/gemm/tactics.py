"""The one filter between a GEMM call and the kernels that may run it."""

import functools
import hashlib
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import torch

from flashinfer_gemm import arch
from flashinfer_gemm.gemm import modules, samples
from flashinfer_gemm.gemm.call import Call
from flashinfer_gemm.gemm.formats import FORMATS
from flashinfer_gemm.jit import JITError, MissingJITCacheError
from flashinfer_gemm.jit.cache import sha256
from flashinfer_gemm.runtime import Loader, default_loader, gpu_of

# Takes a call's fields but for its options. If the call is of the kind that it was bound to, it
# launches and returns True.
Launcher = Callable[..., bool]


def launch(launcher: Launcher, call: Call) -> bool:
    """Calls a launcher, and reports a workspace that does not fit as PyTorch would."""
    try:
        return launcher(*call[1:])
    except MemoryError as error:
        raise torch.OutOfMemoryError(f"The GEMM's workspace does not fit. {error}") from None


@dataclass(frozen=True)
class Tactic:
    """One way to run a GEMM."""

    name: str
    module: str
    bind: Callable[..., Launcher] = field(compare=False, repr=False)

    def run(self, call: Call) -> None:
        """Launches a call once, with all its memory from PyTorch's allocator."""
        launch(self.bind(*call.with_flag("pooled_workspace").with_names()), call)


@dataclass(frozen=True)
class Offer:
    """A tactic that supports a call."""

    tactic: Tactic
    workspace_bytes: int


class Module:
    """The tactics of one library. One that does not load has none, and an ``error``."""

    def __init__(self, name: str, gpu: arch.Gpu, loader: Loader) -> None:
        self.tactics: list[Tactic] = []
        self.error: str | None = None
        try:
            self.export = loader.load(name, gpu).get_function
        except (JITError, MissingJITCacheError) as error:
            if name == modules.PORTABLE:
                raise
            self.error = str(error)
            return
        self._offer = self.export("offer")
        for index, tactic in enumerate(self.export("tactic_names")()):
            bind = functools.partial(self.export("bind"), index)
            self.tactics.append(Tactic(str(tactic), name, bind))

    def answer(self, call: Call) -> tuple[Tactic | None, list[Offer]] | None:
        """Returns its own choice and all that support a call, or None if the result is empty."""
        if not self.tactics:
            return None, []
        if not (answer := list(self._offer(*call.with_names()))):
            return None
        default, *workspaces = answer
        offers = [Offer(*pair) for pair in zip(self.tactics, workspaces, strict=True)]
        chosen = self.tactics[default] if default >= 0 else None
        return chosen, [offer for offer in offers if offer.workspace_bytes >= 0]


class Catalog:
    """The tactics of one device: those of the modules that have an image for its GPU."""

    def __init__(self, device: torch.device, gpu: arch.Gpu, loader: Loader) -> None:
        self.device = device
        self.gpu = gpu
        self._loader = loader
        self._passed: dict[tuple[Tactic, str], bool] = {}
        # Each is loaded when a call first gets as far as it, since the JIT may have to compile it.
        self._modules: dict[str, Module | None] = {
            name: None
            for name in modules.MODULES
            if not modules.why_switched_off(name) and loader.choose(name, gpu)
        }
        if modules.PORTABLE not in self._modules:
            loader.load(modules.PORTABLE, gpu)  # This raises the error that says why.

    def _module(self, name: str) -> Module:
        module = self._modules[name]
        if module is None:
            module = self._modules[name] = Module(name, self.gpu, self._loader)
            if module.error:
                _warn(f"the kernels of {name} are not used on {self.device}: {module.error}")
        return module

    def serves(self, module: str) -> bool:
        """Loads a module if the device has it, and tells whether that worked."""
        return module in self._modules and bool(self._module(module).tactics)

    @property
    def errors(self) -> dict[str, str]:
        """Why each module that should serve the device does not load."""
        return {name: error for name in self._modules if (error := self._module(name).error)}

    @property
    def tactics(self) -> list[Tactic]:
        """All that the device can load, whether or not they have been checked or set aside."""
        return [tactic for name in self._modules for tactic in self._module(name).tactics]

    @functools.cached_property
    def build(self) -> str:
        """A digest of the libraries that load."""
        loaded = (name for name in self._modules if self._module(name).tactics)
        paths = [self._loader.choose(name, self.gpu).path for name in loaded]
        return hashlib.sha256("".join(sha256(path) for path in paths if path).encode()).hexdigest()

    def offers(self, call: Call, only: str | None = None) -> Iterator[Offer]:
        """Yields the tactics that may run a call, the heuristics' choice first.

        There are none if the result is empty. Raises ValueError if the call is not valid.
        """
        for offer in self._supporting(call):
            if only in (None, offer.tactic.name) and self._trusts(offer.tactic, call.format):
                yield offer

    def _supporting(self, call: Call) -> Iterator[Offer]:
        others: list[Offer] = []
        for name in self._modules:
            if modules.why_not_asked(name, call.has("grouped")):
                continue
            answer = self._module(name).answer(call)
            if answer is None:
                return
            default, offers = answer
            yield from (offer for offer in offers if offer.tactic is default)
            others += (offer for offer in offers if offer.tactic is not default)
        yield from others

    def fault_of(self, tactic: Tactic, formats: Sequence[str] = FORMATS) -> str | None:
        """Runs a tactic on each sample that it supports, and describes the first wrong result."""
        # The caller's own operands would prove little: warm-up runs often pass zeros.
        fault: str | None = "it supports none of the samples"
        for sample in samples.make(self.device, formats):
            _, offers = self._module(tactic.module).answer(sample.call) or (None, [])
            if all(offer.tactic != tactic for offer in offers):
                continue
            try:
                tactic.run(sample.call)
            except torch.OutOfMemoryError:
                raise
            except RuntimeError as error:
                return f"it fails on {sample.name} ({error})"
            if fault := sample.fault():
                return f"on {sample.name}, {fault}"
        return fault

    def _trusts(self, tactic: Tactic, format: str) -> bool:
        if tactic.module in modules.RUN_ON_HARDWARE:
            return True
        if (tactic, format) not in self._passed:
            if torch.cuda.is_current_stream_capturing():
                _warn(
                    f"{tactic.name} is left out of this CUDA graph, since its results are yet to "
                    "be checked; run the call once before capturing it"
                )
                return False
            fault = self.fault_of(tactic, [format])
            self._passed[tactic, format] = fault is None
            if fault:
                _warn(
                    f"{tactic.name} is set aside on {self.device} (compute capability {self.gpu}) "
                    f"for {format}: {fault}. Please report this, with the output of "
                    "`flashinfer-gemm self-test`"
                )
        return self._passed[tactic, format]


def _warn(message: str) -> None:
    warnings.warn(message, RuntimeWarning, stacklevel=2)


@functools.cache
def catalog_of(device: torch.device) -> Catalog:
    """Returns the catalog of a CUDA device that has an index, as a tensor's device does."""
    return Catalog(device, gpu_of(device.index), default_loader())
