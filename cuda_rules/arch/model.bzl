"""GPU architectures as values.

Bazel loads this file and `cuda_rules.arch` executes it as Python, so it has no `load`, keeps to
what the two languages share, and uses tuples, which both order numerically:

    gpu      (major, minor)
    toolkit  (major, minor)
    arch     (major, minor, kind), where kind is PLAIN, FAMILY or SPECIFIC
    image    (arch, code), where code is CUBIN or PTX
"""

PLAIN = ""
FAMILY = "f"
SPECIFIC = "a"

CUBIN = "cubin"
PTX = "ptx"

TOOLKITS = [(12, 6), (12, 8), (12, 9), (13, 0), (13, 1), (13, 2), (13, 3), (13, 4), (13, 5)]

_FIRST_FAMILY_TOOLKIT = (12, 9)

def _gpu(family = None, specific = False, since = TOOLKITS[0], until = TOOLKITS[-1], tegra = False, renamed = None):
    return {
        "family": family,
        "renamed": renamed,
        "since": since,
        "specific": specific or family != None,
        "tegra": tegra,  # Shares cubins with no other GPU.
        "until": until,
    }

GPUS = {
    (7, 0): _gpu(until = (12, 9)),
    (7, 2): _gpu(until = (12, 9), tegra = True),
    (7, 5): _gpu(),
    (8, 0): _gpu(),
    (8, 6): _gpu(),
    (8, 7): _gpu(tegra = True),
    (8, 8): _gpu(since = (13, 0)),
    (8, 9): _gpu(),
    (9, 0): _gpu(specific = True),
    (10, 0): _gpu(family = "10.0", since = (12, 8)),
    (10, 1): _gpu(family = "10.1", since = (12, 8), until = (12, 9), tegra = True, renamed = (11, 0)),
    (10, 3): _gpu(family = "10.0", since = (12, 9)),
    (10, 7): _gpu(family = "10.0", since = (13, 4)),
    (11, 0): _gpu(family = "11.0", since = (13, 0), tegra = True),
    (12, 0): _gpu(family = "12.0", since = (12, 8)),
    (12, 1): _gpu(family = "12.0", since = (12, 9)),
}

# A GPU newer than the table belongs to no family until it gets a row.
_UNKNOWN_GPU = _gpu()

def gpu_of(arch):
    return (arch[0], arch[1])

def _with_kind(arch, kind):
    return (arch[0], arch[1], kind)

def _row(gpu):
    return GPUS.get(gpu, _UNKNOWN_GPU)

def _unique(values):
    return sorted({value: None for value in values})

# Names

def version_name(version):
    """Spells a GPU or a toolkit: `9.0`."""
    return "%d.%d" % (version[0], version[1])

def arch_name(arch):
    """Spells an architecture as lists do: `9.0a`."""
    return version_name(arch) + arch[2]

def arch_number(arch):
    """Spells an architecture as nvcc does after `sm_`: `90a`."""
    return "%d%d%s" % (arch[0], arch[1], arch[2])

def image_name(image):
    """Spells an image as nvcc does: `sm_90a` or `compute_90`."""
    return ("sm_" if image[1] == CUBIN else "compute_") + arch_number(image[0])

# Compatibility

def _same_family(gpu, other):
    return _row(gpu)["family"] != None and _row(gpu)["family"] == _row(other)["family"]

def runs_on(image, gpu):
    """Tells whether the driver can load an image on a GPU.

    Args:
        image: A cubin or PTX image.
        gpu: The compute capability of the device.

    Returns:
        A bool.
    """
    arch, code = image
    built_for = gpu_of(arch)
    if gpu == built_for:
        return True
    if gpu < built_for or arch[2] == SPECIFIC:
        return False
    if arch[2] == FAMILY:
        return _same_family(built_for, gpu)
    if code == PTX:
        return True
    return gpu[0] == built_for[0] and not _row(gpu)["tegra"] and not _row(built_for)["tegra"]

def compiles_for(ptx_arch, target):
    """Tells whether ptxas accepts PTX of one architecture for the cubin of another."""
    if ptx_arch[2] == SPECIFIC:
        return target == ptx_arch
    return runs_on((ptx_arch, PTX), gpu_of(target))

def preference(image):
    """Ranks images that run on one GPU: cubin over PTX, then `a`, `f`, plain, then the newest."""
    arch, code = image
    return (1 if code == CUBIN else 0, [PLAIN, FAMILY, SPECIFIC].index(arch[2]), gpu_of(arch))

def best_image(images, gpu):
    """Returns the preferred one of the images that run on a GPU, or None."""
    usable = sorted([image for image in images if runs_on(image, gpu)], key = preference)
    return usable[-1] if usable else None

def images_for(images, gpu):
    """Keeps the image that a GPU would load, and any PTX built for it, which serves later GPUs."""
    best = best_image(images, gpu)
    return [image for image in images if image == best or (image[1] == PTX and gpu_of(image[0]) == gpu)]

def toolkits_with(arch):
    """Lists the toolkits that can compile an architecture; none if it does not exist.

    Args:
        arch: Any architecture.

    Returns:
        The toolkits, oldest first.
    """
    row = GPUS.get(gpu_of(arch))
    if not row or (arch[2] == FAMILY and not row["family"]) or (arch[2] == SPECIFIC and not row["specific"]):
        return []
    since = max(row["since"], _FIRST_FAMILY_TOOLKIT) if arch[2] == FAMILY else row["since"]
    return [toolkit for toolkit in TOOLKITS if since <= toolkit and toolkit <= row["until"]]

def targets(toolkit):
    """Lists every architecture that a toolkit can compile, in numeric order."""
    every = [_with_kind(gpu, kind) for gpu in GPUS for kind in [PLAIN, FAMILY, SPECIFIC]]
    return sorted([arch for arch in every if toolkit in toolkits_with(arch)])

def _name_in(gpu, toolkit):
    """Returns what a toolkit calls a GPU that was renamed, or else the GPU itself."""
    for old, row in GPUS.items():
        if row["renamed"] and gpu in [old, row["renamed"]]:
            return old if toolkit <= row["until"] else row["renamed"]
    return gpu

# Parsing

def _numbers(text):
    """Reads `9.0` or `90` as (9, 0); returns None for anything else."""
    parts = text.split(".") if "." in text else [text[:-1], text[-1:]]
    if len(parts) != 2 or not all([part and not part.strip("0123456789") and len(part) <= 2 for part in parts]):
        return None
    return (int(parts[0]), int(parts[1]))

def parse_toolkit(text):
    """Reads `13.0`, `13.0.88`, `130` or `cu130`.

    Args:
        text: The version as typed.

    Returns:
        A toolkit that the model knows.
    """
    toolkit = _numbers(".".join(text.strip().lower().removeprefix("cu").split(".")[:2]))
    if toolkit not in TOOLKITS:
        fail("CUDA toolkit '%s' is not known; use one of %s" % (text, " ".join([version_name(t) for t in TOOLKITS])))
    return toolkit

def _refuse(entry, reason):
    fail("CUDA architecture '%s': %s" % (entry, reason))

def _read_entry(entry):
    """Returns the architecture that an entry spells and the codes that it asks for."""
    text = entry.lower()
    codes = [CUBIN]
    for suffix, asked in [("+ptx", [CUBIN, PTX]), ("-real", [CUBIN]), ("-virtual", [PTX])]:
        if text.endswith(suffix):
            text, codes = text.removesuffix(suffix), asked
    if text.startswith("compute"):
        text, codes = text.removeprefix("compute"), [PTX]
    text = text.removeprefix("sm").removeprefix("_")
    kind = text[-1:] if text[-1:] in [FAMILY, SPECIFIC] else PLAIN
    gpu = _numbers(text.removesuffix(kind))
    if not gpu:
        _refuse(entry, "not an architecture; write it like 8.0, 9.0a, 12.0f, sm_90a, 8.0+PTX or Hopper")
    return _with_kind(gpu, kind), codes

def _check_exists(entry, arch):
    if gpu_of(arch) not in GPUS:
        _refuse(entry, "no such GPU; the known ones are " + " ".join([version_name(gpu) for gpu in GPUS]))
    if not toolkits_with(arch):
        forms = [_with_kind(arch, kind) for kind in [PLAIN, FAMILY, SPECIFIC]]
        _refuse(entry, "GPU %s has no '%s' target; use %s" % (
            version_name(arch),
            arch[2],
            " or ".join([arch_name(form) for form in forms if toolkits_with(form)]),
        ))

def _check_toolkit(entry, arch, toolkit):
    having = toolkits_with(arch)
    if toolkit in having:
        return
    other_name = _with_kind(_name_in(gpu_of(arch), toolkit), arch[2])
    if toolkit in toolkits_with(other_name):
        _refuse(entry, "CUDA %s calls this GPU %s; write that" % (version_name(toolkit), arch_name(other_name)))
    _refuse(entry, "CUDA %s cannot compile it; drop it or use CUDA %s to %s" % (
        version_name(toolkit),
        version_name(having[0]),
        version_name(having[-1]),
    ))

def parse_image(entry):
    """Reads one entry, in any spelling and for any toolkit, as the first image that it names."""
    arch, codes = _read_entry(entry.strip())
    _check_exists(entry, arch)
    return (arch, codes[0])

def _specialised(arch, toolkit):
    if arch[2] != PLAIN or not _row(gpu_of(arch))["specific"]:
        return arch
    if gpu_of(arch) == (12, 0) and toolkit >= _FIRST_FAMILY_TOOLKIT:
        return _with_kind(arch, FAMILY)
    return _with_kind(arch, SPECIFIC)

# PyTorch's names for generations, as in torch.utils.cpp_extension. CMake's FindCUDA has the older ones.
_GENERATIONS = {
    "ada": "8.9+PTX",
    "ampere": "8.0 8.6+PTX",
    "ampere+tegra": "8.7",
    "blackwell": "10.0 10.3 12.0 12.1+PTX",
    "blackwell+tegra": "11.0",
    "hopper": "9.0+PTX",
    "turing": "7.5+PTX",
    "volta": "7.0+PTX",
    "volta+tegra": "7.2",
}

# `Common` in PyTorch's CMake files.
_COMMON = "8.0 8.6 8.9 9.0 9.0a 10.0 10.0a 11.0a 12.0 12.0a"

_TOO_OLD = ["fermi", "kepler", "maxwell", "pascal"]
_OF_THIS_MACHINE = ["auto", "native"]

def _every_gpu(toolkit, major_only):
    """Follows nvcc's `-arch=all` and `all-major`: PTX is for the highest major version."""
    gpus = [gpu_of(arch) for arch in targets(toolkit) if arch[2] == PLAIN]
    kept = [gpu for gpu in gpus if not major_only or gpu[1] == 0 or gpu == gpus[0]]
    return [version_name(gpu) for gpu in kept] + ["%d.0+PTX" % gpus[-1][0]]

def _members(entry, text, toolkit):
    """Spells a name's members as a toolkit does, without those that it cannot compile."""
    members = [_read_entry(member) for member in text.split(" ")]
    renamed = [(_with_kind(_name_in(gpu_of(arch), toolkit), arch[2]), codes) for arch, codes in members]
    usable = [(arch, codes) for arch, codes in renamed if toolkit in toolkits_with(arch)]
    if not usable:
        _check_toolkit(entry, members[0][0], toolkit)
    return [arch_name(arch) for arch, _ in usable[:-1]] + [arch_name(usable[-1][0]) + ("+PTX" if PTX in members[-1][1] else "")]

def _expand(entry, toolkit):
    """Returns the numbered entries for which an entry stands."""
    name = entry.lower().removesuffix("+ptx")
    if name in _OF_THIS_MACHINE:
        _refuse(entry, "the result would depend on the GPUs of the machine that builds; name them, as `nvidia-smi --query-gpu=compute_cap --format=csv` prints them")
    if name.split("+")[0] in _TOO_OLD:
        _refuse(entry, "GPUs before Volta (7.0) are not supported")
    if name in ["all", "all-major"]:
        return _every_gpu(toolkit, major_only = name == "all-major")
    if name != "common" and name not in _GENERATIONS:
        return [entry]
    members = _members(entry, _GENERATIONS.get(name, _COMMON), toolkit)
    return members + ([members[-1].removesuffix("+PTX") + "+PTX"] if name != entry.lower() else [])

def parse_list(text, toolkit, specialise = False):
    """Reads a list as people type it for FlashInfer, PyTorch, CMake or XLA.

    Args:
        text: The list.
        toolkit: The toolkit that has to compile it.
        specialise: Whether a bare 9.0 and up means its `a` target, and 12.0 its `f` target.

    Returns:
        The images that the list names, in numeric order. None of them is conditional PTX.
    """

    # The last five are typographic quotes and the no-break space, which come with pasted text.
    for separator in [",", ";", "'", "\"", "[", "]", "\t", "\r", "\n", "“", "”", "‘", "’", " "]:
        text = text.replace(separator, " ")
    entries = " ".join([word for word in text.split(" ") if word]).replace(" +", "+").replace("+ ", "+")
    if not entries:
        fail("the CUDA architecture list is empty; name at least one, such as 8.0 or 9.0a")

    images = []
    for entry in [member for typed in entries.split(" ") for member in _expand(typed, toolkit)]:
        arch, codes = _read_entry(entry)
        _check_exists(entry, arch)
        _check_toolkit(entry, arch, toolkit)
        if codes == [PTX] and arch[2] != PLAIN:
            _refuse(entry, "PTX of an '%s' target compiles for no later GPU generation, so it is never embedded; write '%s %s+PTX'" % (
                arch[2],
                arch_name(arch),
                version_name(arch),
            ))
        if CUBIN in codes:
            images.append((_specialised(arch, toolkit) if specialise else arch, CUBIN))
        if PTX in codes:
            images.append((_with_kind(arch, PLAIN), PTX))
    return _drop_shadowed(images)

def _drop_shadowed(images):
    """Drops a plain cubin that has an `f` twin: one fatbin cannot hold both."""
    return _unique([
        (arch, code)
        for arch, code in images
        if (arch[2], code) != (PLAIN, CUBIN) or (_with_kind(arch, FAMILY), CUBIN) not in images
    ])

# What a kernel gets

def listed_gpus(listed):
    """Returns the GPUs that a parsed list names."""
    return _unique([gpu_of(arch) for arch, _ in listed])

def plan_portable(listed, min_gpu):
    """Chooses the images of a kernel that compiles for every GPU from `min_gpu` up.

    Args:
        listed: A parsed list.
        min_gpu: The oldest GPU that the kernel supports.

    Returns:
        The listed images from there up. Unless those include PTX, PTX is added for the highest
        plain entry or, if there is none, for the plain form of the lowest entry.
    """
    images = [image for image in listed if gpu_of(image[0]) >= min_gpu]
    if not images or any([code == PTX for _, code in images]):
        return images
    plain = [arch for arch, _ in images if arch[2] == PLAIN]
    return sorted(images + [(max(plain) if plain else _with_kind(min(images)[0], PLAIN), PTX)])

def plan_specialised(listed, archs, toolkit):
    """Chooses the images of a kernel that is written for particular architectures.

    Args:
        listed: A parsed list.
        archs: The architectures that the kernel names.
        toolkit: The toolkit of the build.

    Returns:
        A cubin for each of `archs` that serves a listed GPU, in its `a` form if the toolkit has
        no `f` targets.
    """
    images = []
    for arch in archs:
        kind = SPECIFIC if arch[2] == FAMILY and toolkit < _FIRST_FAMILY_TOOLKIT else arch[2]
        image = (_with_kind(_name_in(gpu_of(arch), toolkit), kind), CUBIN)
        if toolkit in toolkits_with(image[0]) and any([runs_on(image, gpu) for gpu in listed_gpus(listed)]):
            images.append(image)
    return _drop_shadowed(images)

def plan(listed, toolkit, min_arch = None, archs = []):
    """Chooses a kernel's images from its `min_arch` or `archs`, spelled as in a BUILD file.

    Args:
        listed: A parsed list.
        toolkit: The toolkit of the build.
        min_arch: The oldest GPU of a portable kernel; by default it has no minimum.
        archs: The architectures of a specialised kernel.

    Returns:
        The images, in numeric order; none if the kernel serves no listed GPU.
    """
    if archs and min_arch:
        fail("a kernel has either min_arch (portable) or archs (specialised), not both")
    if archs:
        named = [parse_image(entry) for entry in archs]
        for entry, image in zip(archs, named):
            if image[1] == PTX or "+" in entry:
                _refuse(entry, "archs names cubins; for a kernel with PTX use min_arch")
        return plan_specialised(listed, [arch for arch, _ in named], toolkit)
    minimum = parse_image(min_arch)[0] if min_arch else (0, 0, PLAIN)
    if minimum[2] != PLAIN:
        _refuse(min_arch, "min_arch is a plain GPU; for that target alone write archs = [\"%s\"]" % arch_name(minimum))
    return plan_portable(listed, gpu_of(minimum))

def image_defines(arch):
    """Returns the macros without which CUTLASS compiles its PDL waits away in this image.

    Args:
        arch: The image's architecture.

    Returns:
        The documented switch for an `a` or `f` target and, because CUTLASS ignores that on targets
        it does not list, such as 11.0, also the macro that the switch would set.
    """
    if gpu_of(arch) < (9, 0):
        return []
    switch = "CUTLASS_ENABLE_GDC_FOR_SM90=1" if arch[0] == 9 else "CUTLASS_ENABLE_GDC_FOR_SM100=1"
    return ["CUTLASS_GDC_ENABLED=1"] + ([] if arch[2] == PLAIN else [switch])
