"""Stands in for the part of skylib's `paths` that this build uses."""

def _join(path, *others):
    for other in others:
        path = other if other.startswith("/") or not path else path.removesuffix("/") + "/" + other
    return path

def _normalize(path):
    root = "/" if path.startswith("/") else ""
    kept = []
    for part in path.split("/"):
        if part == ".." and kept and kept[-1] != "..":
            kept.pop()
        elif part not in ["", "."] and not (part == ".." and root):
            kept.append(part)
    return root + "/".join(kept) or "."

paths = struct(
    basename = lambda path: path.rpartition("/")[2],
    is_absolute = lambda path: path.startswith("/"),
    join = _join,
    normalize = _normalize,
)
